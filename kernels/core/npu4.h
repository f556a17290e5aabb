// One 8x8 block on AIE2P.
#pragma once

namespace npubench {

// i8

template <bool Transposed>
inline v64int8 load_a(const i8* a) {
  const v64int8 stored = *(const v64int8*)a;
  return Transposed ? shuffle(stored, T8_8x8) : stored;
}

template <bool Transposed>
inline v64int8 load_b(const i8* b) {
  return load_a<Transposed>(b);
}

inline v64acc32 multiply_add(v64int8 a, v64int8 b, v64acc32 sum) { return mac_8x8_8x8(a, b, sum); }

// bf16 is multiplied as block floating point, in which each row of a block shares an exponent.
// Those rows must run along K, so the multiplier takes B transposed.

template <bool Transposed>
inline v64bfp16ebs8 load_a(const bf16* a) {
  const v32bfloat16 first = *(const v32bfloat16*)a, second = *(const v32bfloat16*)(a + 32);
  const v32bfloat16 top = Transposed ? shuffle(first, second, T16_8x8_lo) : first;
  const v32bfloat16 bottom = Transposed ? shuffle(first, second, T16_8x8_hi) : second;
  return to_v64bfp16ebs8(concat(ups(top), ups(bottom)));
}

template <bool Transposed>
inline v64bfp16ebs8 load_b(const bf16* b) {
  return load_a<!Transposed>(b);
}

inline v64accfloat multiply_add(v64bfp16ebs8 a, v64bfp16ebs8 b, v64accfloat sum) {
  return mac_8x8_8x8T(a, b, sum);
}

// C. A block of 16-bit elements is two registers.

inline v64accfloat load_c(const f32* c) { return *(const v64accfloat*)c; }
inline v64acc32 load_c(const i32* c) { return *(const v64acc32*)c; }
inline v64acc32 load_c(const i8* c) { return sups(*(const v64int8*)c, 0); }

inline v64accfloat load_c(const bf16* c) {
  return concat(ups(*(const v32bfloat16*)c), ups(*(const v32bfloat16*)(c + 32)));
}

inline v64acc32 load_c(const i16* c) {
  return concat(sups(*(const v32int16*)c, 0), sups(*(const v32int16*)(c + 32), 0));
}

inline void store_c(f32* c, v64accfloat sum) { *(v64accfloat*)c = sum; }
inline void store_c(i32* c, v64acc32 sum) { *(v64acc32*)c = sum; }
inline void store_c(i8* c, v64acc32 sum) { *(v64int8*)c = ssrs(sum, 0); }

inline void store_c(bf16* c, v64accfloat sum) {
  *(v32bfloat16*)c = to_v32bfloat16(extract_v32accfloat(sum, 0));
  *(v32bfloat16*)(c + 32) = to_v32bfloat16(extract_v32accfloat(sum, 1));
}

inline void store_c(i16* c, v64acc32 sum) {
  *(v32int16*)c = lsrs(extract_v32acc32(sum, 0), 0);
  *(v32int16*)(c + 32) = lsrs(extract_v32acc32(sum, 1), 0);
}

inline void clear_tile(Output* c, unsigned elements) {
  const v16int32 zeros = broadcast_zero_to_v16int32();
  for (unsigned i = 0; i < elements; i += sizeof zeros / sizeof *c) *(v16int32*)(c + i) = zeros;
}

}  // namespace npubench
