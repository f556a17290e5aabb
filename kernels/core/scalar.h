// The portable inner loop, for every type on both devices.
#pragma once

#include "tiles.h"

namespace npubench {

// Integers are summed unsigned, where overflow is defined to wrap.
inline uint32_t widen(int32_t value) { return value; }
inline float widen(float value) { return value; }
inline float widen(bf16 value) { return __builtin_bit_cast(float, uint32_t{value.bits} << 16); }

template <typename Integer>
inline void narrow(uint32_t sum, Integer& result) {
  result = static_cast<Integer>(sum);
}

inline void narrow(float sum, float& result) { result = sum; }

// To nearest, ties to even.
inline void narrow(float sum, bf16& result) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, sum);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  result.bits = is_nan ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline void clear_tile(Output* c, unsigned elements) {
  for (unsigned i = 0; i < elements; ++i) narrow(decltype(widen(*c)){0}, c[i]);
}

inline void multiply_tile(const Input* __restrict a, const Input* __restrict b,
                          Output* __restrict c) {
  for (unsigned i = 0; i < kM; ++i) {
    for (unsigned j = 0; j < kN; ++j) {
      const Input* row = a + i / kBlockM * in_a.block_row + i % kBlockM * in_a.row;
      const Input* column = b + j / kBlockN * in_b.block_column + j % kBlockN * in_b.column;
      Output* block = c + i / kBlockM * in_c.block_row + j / kBlockN * in_c.block_column;
      Output& result = block[i % kBlockM * kBlockN + j % kBlockN];
      auto sum = widen(result);
      for (unsigned left = kK / kBlockK; left > 0; --left) {
        for (unsigned k = 0; k < kBlockK; ++k) {
          sum += widen(row[k * in_a.column]) * widen(column[k * in_b.row]);
        }
        row += in_a.block_column;
        column += in_b.block_row;
      }
      narrow(sum, result);
    }
  }
}

}  // namespace npubench
