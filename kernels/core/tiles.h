// The element types and the shapes of this build, and where a tile's blocks lie.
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
constexpr unsigned kM = NPUBENCH_TILE_M, kN = NPUBENCH_TILE_N, kK = NPUBENCH_TILE_K;
constexpr bool kATransposed = NPUBENCH_A_TRANSPOSED, kBTransposed = NPUBENCH_B_TRANSPOSED;
constexpr unsigned kBlockM = NPUBENCH_BLOCK_M;
constexpr unsigned kBlockN = NPUBENCH_BLOCK_N;
constexpr unsigned kBlockK = NPUBENCH_BLOCK_K;

// Distances in elements between neighbouring blocks, and between neighbours inside a block.
// Rows and columns are the matmul's, however the operand is stored.
struct Steps {
  unsigned block_row, block_column, row, column;
};

// Blocks lie column by column of the tile as it is stored.
template <unsigned Rows, unsigned Columns>
constexpr Steps steps_of(unsigned rows, unsigned columns, bool transposed) {
  return transposed ? Steps{Rows * columns, Rows * Columns, 1, Rows}
                    : Steps{Rows * Columns, rows * Columns, Columns, 1};
}

constexpr Steps in_a = steps_of<kBlockM, kBlockK>(kM, kK, kATransposed);
constexpr Steps in_b = steps_of<kBlockK, kBlockN>(kK, kN, kBTransposed);
constexpr Steps in_c = steps_of<kBlockM, kBlockN>(kM, kN, false);

}  // namespace npubench
