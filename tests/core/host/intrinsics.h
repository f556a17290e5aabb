// Peano's intrinsics as plain functions, so that the core program compiles for the host.
// Each device gets only what it has. Alignments are the hardware's, and the tests trap on them.
#pragma once

#include <stdint.h>

void acquire_greater_equal(unsigned id, unsigned value);
void release(unsigned id, int value);

namespace host {

constexpr unsigned kAlignment = __AIEARCH__ == 20 ? 32 : 64;

template <typename T, unsigned N>
struct alignas(N * sizeof(T) < kAlignment ? N * sizeof(T) : kAlignment) Lanes {
  T lane[N];
};

struct Bf16 {
  uint16_t bits;
  operator float() const { return __builtin_bit_cast(float, uint32_t{bits} << 16); }
};

// A program that leaves these as it finds them gets wrong results.
inline bool round_to_even = false, saturate = true;

inline float round(float value) {
  return round_to_even ? __builtin_nearbyintf(value) : __builtin_floorf(value);
}

inline Bf16 to_bf16(float value) {
  int exponent;
  const float steps = round(__builtin_frexpf(value, &exponent) * 256);
  return {uint16_t(__builtin_bit_cast(uint32_t, __builtin_ldexpf(steps, exponent - 8)) >> 16)};
}

template <typename Narrow>
Narrow to_integer(uint32_t sum) {
  const int32_t value = sum, largest = (1 << (8 * sizeof(Narrow) - 1)) - 1;
  return !saturate || value == Narrow(value) ? value : value > 0 ? largest : ~largest;
}

template <typename To, typename From, unsigned N, typename Function>
Lanes<To, N> map(const Lanes<From, N>& from, Function function) {
  Lanes<To, N> to;
  for (unsigned i = 0; i < N; ++i) to.lane[i] = function(from.lane[i]);
  return to;
}

template <typename To, typename From, unsigned N>
Lanes<To, N> convert(const Lanes<From, N>& from) {
  return map<To>(from, [](From value) { return To(value); });
}

// Lanes that the hardware leaves undefined are not zero here either.
template <unsigned Wide, typename T, unsigned N>
Lanes<T, Wide> place(int index, const Lanes<T, N>& part) {
  Lanes<T, Wide> whole;
  __builtin_memset(&whole, 0x5A, sizeof whole);
  __builtin_memcpy(whole.lane + index * N, part.lane, sizeof part);
  return whole;
}

template <typename T, unsigned N>
Lanes<T, N / 2> half(const Lanes<T, N>& whole, int index) {
  Lanes<T, N / 2> part;
  __builtin_memcpy(part.lane, whole.lane + index * N / 2, sizeof part);
  return part;
}

struct Shuffle {
  unsigned bits, rows, columns, half;
};

// Indexed by mode.
constexpr Shuffle kShuffles[] = {{8, 8, 4, 0},  {8, 8, 8, 0},  {16, 2, 4, 0}, {16, 4, 8, 0},
                                 {16, 8, 2, 0}, {16, 8, 4, 0}, {16, 8, 8, 0}, {16, 8, 8, 1}};

template <typename T, unsigned N>
Lanes<T, N> transpose(Lanes<T, N> from, Shuffle mode) {
  if (mode.bits != 8 * sizeof(T) || mode.rows * mode.columns > N) __builtin_trap();
  Lanes<T, N> to = from;
  for (unsigned i = 0; i < mode.rows * mode.columns; ++i) {
    to.lane[i % mode.columns * mode.rows + i / mode.columns] = from.lane[i];
  }
  return to;
}

template <unsigned M, unsigned K, unsigned N, typename Operand, typename Sum>
Lanes<Sum, M * N> mac(const Operand& a, const Operand& b, Lanes<Sum, M * N> sum) {
  for (unsigned i = 0; i < M * N; ++i) {
    for (unsigned k = 0; k < K; ++k) {
      sum.lane[i] += Sum(a.lane[i / N * K + k]) * Sum(b.lane[k * N + i % N]);
    }
  }
  return sum;
}

}  // namespace host

using v32int8 = host::Lanes<int8_t, 32>;
using v64int8 = host::Lanes<int8_t, 64>;
using v8int16 = host::Lanes<int16_t, 8>;
using v16int16 = host::Lanes<int16_t, 16>;
using v32int16 = host::Lanes<int16_t, 32>;
using v8int32 = host::Lanes<int32_t, 8>;
using v16int32 = host::Lanes<int32_t, 16>;
using v16bfloat16 = host::Lanes<host::Bf16, 16>;
using v32bfloat16 = host::Lanes<host::Bf16, 32>;
using v32acc32 = host::Lanes<uint32_t, 32>;
using v16accfloat = host::Lanes<float, 16>;

enum { T8_8x4, T8_8x8, T16_2x4, T16_4x8, T16_8x2, T16_8x4 };
enum { rnd_conv_even = 12 };

inline void set_rnd(unsigned mode) { host::round_to_even = mode == rnd_conv_even; }
inline void clr_sat() { host::saturate = false; }
inline v16int32 broadcast_zero_to_v16int32() { return {}; }
inline v32acc32 sups(v32int16 a, int) { return host::convert<uint32_t>(a); }
inline v32int16 lsrs(v32acc32 a, int) { return host::map<int16_t>(a, host::to_integer<int16_t>); }

template <typename T>
host::Lanes<T, 64 / sizeof(T)> shuffle(host::Lanes<T, 64 / sizeof(T)> a, unsigned mode) {
  return host::transpose(a, host::kShuffles[mode]);
}

#if __AIEARCH__ == 20

inline v64int8 set_v64int8(int index, v32int8 a) { return host::place<64>(index, a); }
inline v32int16 set_v32int16(int index, v8int16 a) { return host::place<32>(index, a); }
inline v32int16 set_v32int16(int index, v16int16 a) { return host::place<32>(index, a); }
inline v8int32 extract_v8int32(v16int32 a, int index) { return host::half(a, index); }
inline v16accfloat ups(v16bfloat16 a) { return host::convert<float>(a); }
inline v32acc32 sups(v32int8 a, int) { return host::convert<uint32_t>(a); }
inline v32int8 ssrs(v32acc32 a, int) { return host::map<int8_t>(a, host::to_integer<int8_t>); }
inline v16bfloat16 to_v16bfloat16(v16accfloat a) { return host::map<host::Bf16>(a, host::to_bf16); }

inline v16accfloat mac_4x8_8x4(v32bfloat16 a, v32bfloat16 b, v16accfloat sum) {
  return host::mac<4, 8, 4>(a, b, sum);
}

inline v32acc32 mac_4x8_8x8(v64int8 a, v64int8 b, v32acc32 sum) {
  return host::mac<4, 8, 8>(a, b, sum);
}

inline v32acc32 mac_4x2_2x8(v32int16 a, v32int16 b, v32acc32 sum) {
  return host::mac<4, 2, 8>(a, b, sum);
}

#else

using v64acc32 = host::Lanes<uint32_t, 64>;
using v32accfloat = host::Lanes<float, 32>;
using v64accfloat = host::Lanes<float, 64>;
struct v64bfp16ebs8 {
  v64accfloat values;
};

enum { T16_8x8_lo = T16_8x4 + 1, T16_8x8_hi };

inline v32acc32 extract_v32acc32(v64acc32 a, int index) { return host::half(a, index); }
inline v32accfloat extract_v32accfloat(v64accfloat a, int index) { return host::half(a, index); }
inline v32accfloat ups(v32bfloat16 a) { return host::convert<float>(a); }
inline v64acc32 sups(v64int8 a, int) { return host::convert<uint32_t>(a); }
inline v64int8 ssrs(v64acc32 a, int) { return host::map<int8_t>(a, host::to_integer<int8_t>); }
inline v32bfloat16 to_v32bfloat16(v32accfloat a) { return host::map<host::Bf16>(a, host::to_bf16); }

template <typename T>
host::Lanes<T, 64> concat(host::Lanes<T, 32> low, host::Lanes<T, 32> high) {
  host::Lanes<T, 64> whole = host::place<64>(0, low);
  __builtin_memcpy(whole.lane + 32, high.lane, sizeof high);
  return whole;
}

inline v32bfloat16 shuffle(v32bfloat16 a, v32bfloat16 b, unsigned mode) {
  const host::Shuffle& shape = host::kShuffles[mode];
  return host::half(host::transpose(concat(a, b), shape), shape.half);
}

// Each 8 lanes share the exponent of their largest, and keep a sign and 7 bits.
inline v64bfp16ebs8 to_v64bfp16ebs8(v64accfloat a) {
  for (float* group = a.lane; group < a.lane + 64; group += 8) {
    float largest = 0;
    for (int i = 0; i < 8; ++i) largest = __builtin_fmaxf(largest, __builtin_fabsf(group[i]));
    int exponent;
    __builtin_frexpf(largest, &exponent);
    for (int i = 0; i < 8; ++i) {
      const float steps = host::round(__builtin_ldexpf(group[i], 7 - exponent));
      group[i] = __builtin_ldexpf(steps > 127 ? 127 : steps < -127 ? -127 : steps, exponent - 7);
    }
  }
  return {a};
}

inline v64acc32 mac_8x8_8x8(v64int8 a, v64int8 b, v64acc32 sum) {
  return host::mac<8, 8, 8>(a, b, sum);
}

inline v64accfloat mac_8x8_8x8T(v64bfp16ebs8 a, v64bfp16ebs8 b, v64accfloat sum) {
  return host::mac<8, 8, 8>(a.values, host::transpose(b.values, {32, 8, 8, 0}), sum);
}

#endif
