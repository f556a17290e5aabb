// The element types and the block shape of this build, and where a tile's blocks lie.
#pragma once

#include "parameters.h"

namespace npubench {

using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using f32 = float;
struct bf16 {
  uint16_t bits;
};

using Input = NPUBENCH_INPUT;
using Output = NPUBENCH_OUTPUT;
constexpr unsigned kBlockM = NPUBENCH_BLOCK_M;
constexpr unsigned kBlockN = NPUBENCH_BLOCK_N;
constexpr unsigned kBlockK = NPUBENCH_BLOCK_K;

// Distances in elements between neighbouring blocks, and between neighbours inside a block.
// Rows and columns are the matmul's, however the operand is stored.
struct Steps {
  unsigned block_row, block_column, row, column;
};

template <unsigned Rows, unsigned Columns>
inline Steps steps_of(unsigned rows, unsigned columns, bool by_column, bool transposed) {
  const bool rows_adjacent = by_column != transposed;
  return {
      rows_adjacent ? Rows * Columns : Rows * columns,
      rows_adjacent ? rows * Columns : Rows * Columns,
      transposed ? 1 : Columns,
      transposed ? Rows : 1,
  };
}

inline Steps a_steps(const Parameters& p) {
  return steps_of<kBlockM, kBlockK>(p.m, p.k, p.blocks_by_column, p.a_transposed);
}

inline Steps b_steps(const Parameters& p) {
  return steps_of<kBlockK, kBlockN>(p.k, p.n, p.blocks_by_column, p.b_transposed);
}

inline Steps c_steps(const Parameters& p) {
  return steps_of<kBlockM, kBlockN>(p.m, p.n, p.blocks_by_column, false);
}

}  // namespace npubench
