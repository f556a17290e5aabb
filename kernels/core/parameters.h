// The parameter block, as npubench/npu/parameters.py writes it.
#pragma once

#include <stdint.h>

namespace npubench {

constexpr uint32_t kMagic = 0x3142504E;  // "NPB1"
constexpr unsigned kMaxDepth = 14;

// Locks and byte offsets are the tile DMA's numbers, not the core's.
struct Operand {
  uint8_t acquire_lock, release_lock, depth, unused;
  uint16_t offsets[kMaxDepth];
};

struct Parameters {
  uint32_t magic, trips, repeats;
  // The rest of the header is compiled into the program.
  uint16_t m, n, k;
  uint8_t block_m, block_n, block_k;
  uint8_t dtype, out_dtype, kernel;
  uint8_t blocks_by_column, a_transposed, b_transposed, unused;
  Operand a, b, c;
};
static_assert(sizeof(Parameters) == 124);

}  // namespace npubench
