// The vector inner loop. A device's header supplies load_a, load_b, load_c, store_c and
// multiply_add for one block, and clear_tile. They cast pointers in place, because a template
// would drop the alignment attribute of Peano's vector types.
#pragma once

#include "tiles.h"

#if __AIEARCH__ == 20
#include "npu1.h"
#elif __AIEARCH__ == 21
#include "npu4.h"
#else
#error "the vector kernels need the target aie2 or aie2p"
#endif

namespace npubench {

// Works on 2 x 2 blocks of C, so that each load feeds two multiplications and four sums hide the
// multiplier's latency. At an odd edge both halves are the same block, which is stored twice.
inline void multiply_tile(const Input* __restrict a, const Input* __restrict b,
                          Output* __restrict c) {
  // Narrowing obeys these modes. After a reset floats round down, which biases every sum.
  set_rnd(rnd_conv_even);
  clr_sat();
  constexpr unsigned rows = kM / kBlockM, columns = kN / kBlockN, depth = kK / kBlockK;
  for (unsigned j0 = 0; j0 < columns; j0 += 2) {
    for (unsigned i0 = 0; i0 < rows; i0 += 2) {
      const unsigned i1 = i0 + 1 < rows ? i0 + 1 : i0, j1 = j0 + 1 < columns ? j0 + 1 : j0;
      const Input *a0 = a + i0 * in_a.block_row, *a1 = a + i1 * in_a.block_row;
      const Input *b0 = b + j0 * in_b.block_column, *b1 = b + j1 * in_b.block_column;
      Output* c00 = c + i0 * in_c.block_row + j0 * in_c.block_column;
      Output* c01 = c + i0 * in_c.block_row + j1 * in_c.block_column;
      Output* c10 = c + i1 * in_c.block_row + j0 * in_c.block_column;
      Output* c11 = c + i1 * in_c.block_row + j1 * in_c.block_column;
      auto sum00 = load_c(c00), sum01 = load_c(c01), sum10 = load_c(c10), sum11 = load_c(c11);
      for (unsigned k = 0; k < depth; ++k) {
        const auto top = load_a<kATransposed>(a0), bottom = load_a<kATransposed>(a1);
        const auto left = load_b<kBTransposed>(b0), right = load_b<kBTransposed>(b1);
        sum00 = multiply_add(top, left, sum00);
        sum01 = multiply_add(top, right, sum01);
        sum10 = multiply_add(bottom, left, sum10);
        sum11 = multiply_add(bottom, right, sum11);
        a0 += in_a.block_column, a1 += in_a.block_column;
        b0 += in_b.block_row, b1 += in_b.block_row;
      }
      store_c(c00, sum00);
      store_c(c01, sum01);
      store_c(c10, sum10);
      store_c(c11, sum11);
    }
  }
}

}  // namespace npubench
