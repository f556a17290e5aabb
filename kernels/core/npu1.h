// One block on AIE2. The shuffle mode Tb_RxC transposes R rows of C elements of b bits.
#pragma once

namespace npubench {

template <bool Transposed, typename Vector>
inline Vector upright(Vector stored, unsigned mode) {
  return Transposed ? shuffle(stored, mode) : stored;
}

// bf16: 4x8 times 8x4.

template <bool Transposed>
inline v32bfloat16 load_a(const bf16* a) {
  return upright<Transposed>(*(const v32bfloat16*)a, T16_8x4);
}

template <bool Transposed>
inline v32bfloat16 load_b(const bf16* b) {
  return upright<Transposed>(*(const v32bfloat16*)b, T16_4x8);
}

inline v16accfloat multiply_add(v32bfloat16 a, v32bfloat16 b, v16accfloat sum) {
  return mac_4x8_8x4(a, b, sum);
}

// i8: 4x8 times 8x8. An operand shorter than a register fills its low end.

template <bool Transposed>
inline v64int8 load_a(const i8* a) {
  return upright<Transposed>(set_v64int8(0, *(const v32int8*)a), T8_8x4);
}

template <bool Transposed>
inline v64int8 load_b(const i8* b) {
  return upright<Transposed>(*(const v64int8*)b, T8_8x8);
}

inline v32acc32 multiply_add(v64int8 a, v64int8 b, v32acc32 sum) { return mac_4x8_8x8(a, b, sum); }

// i16: 4x2 times 2x8.

template <bool Transposed>
inline v32int16 load_a(const i16* a) {
  return upright<Transposed>(set_v32int16(0, *(const v8int16*)a), T16_2x4);
}

template <bool Transposed>
inline v32int16 load_b(const i16* b) {
  return upright<Transposed>(set_v32int16(0, *(const v16int16*)b), T16_8x2);
}

inline v32acc32 multiply_add(v32int16 a, v32int16 b, v32acc32 sum) {
  return mac_4x2_2x8(a, b, sum);
}

// C: 4x4 floats or 4x8 integers.

inline v16accfloat load_c(const f32* c) { return *(const v16accfloat*)c; }
inline v16accfloat load_c(const bf16* c) { return ups(*(const v16bfloat16*)c); }
inline v32acc32 load_c(const i32* c) { return *(const v32acc32*)c; }
inline v32acc32 load_c(const i16* c) { return sups(*(const v32int16*)c, 0); }
inline v32acc32 load_c(const i8* c) { return sups(*(const v32int8*)c, 0); }

inline void store_c(f32* c, v16accfloat sum) { *(v16accfloat*)c = sum; }
inline void store_c(bf16* c, v16accfloat sum) { *(v16bfloat16*)c = to_v16bfloat16(sum); }
inline void store_c(i32* c, v32acc32 sum) { *(v32acc32*)c = sum; }
inline void store_c(i16* c, v32acc32 sum) { *(v32int16*)c = lsrs(sum, 0); }
inline void store_c(i8* c, v32acc32 sum) { *(v32int8*)c = ssrs(sum, 0); }

// The smallest block of C is half a register.
inline void clear_tile(Output* c, unsigned elements) {
  const v8int32 zeros = extract_v8int32(broadcast_zero_to_v16int32(), 0);
  for (unsigned i = 0; i < elements; i += sizeof zeros / sizeof *c) *(v8int32*)(c + i) = zeros;
}

}  // namespace npubench
