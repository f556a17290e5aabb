// The matmul core's lock protocol. Peano declares the intrinsics without an #include.

#if NPUBENCH_VECTOR
#include "vector.h"
#else
#include "scalar.h"
#endif

// The tile's own data memory, placed by the linker script.
extern "C" {
alignas(64) extern unsigned char data_memory[];
}

namespace npubench {
namespace {

// A core's first 48 lock ids belong to its neighbours.
constexpr unsigned kOwnLocks = 48;

// An operand's buffers, taken in the order in which its DMA channel takes them.
class Ring {
 public:
  explicit Ring(const Operand& operand) : operand_(operand) {}

  template <typename Element>
  Element* take() {
    acquire_greater_equal(kOwnLocks + operand_.acquire_lock, 1u);
    return reinterpret_cast<Element*>(data_memory + operand_.offsets[turn_]);
  }

  void give_back() {
    release(kOwnLocks + operand_.release_lock, 1);
    turn_ = turn_ + 1 < operand_.depth ? turn_ + 1 : 0;
  }

 private:
  const Operand& operand_;
  unsigned turn_ = 0;
};

// Buffers are touched only behind calls: some Peano releases move a load across a lock
// instruction in the same function.

[[gnu::noinline]] void start_sum(Output* c) { clear_tile(c, kM * kN); }

[[gnu::noinline]] void accumulate(const Input* __restrict a, const Input* __restrict b,
                                  Output* __restrict c) {
  multiply_tile(a, b, c);
}

}  // namespace

// Never returns in a valid design, so a design can be launched again without being reloaded.
extern "C" int core_main() {
  const Parameters& p = *reinterpret_cast<const Parameters*>(data_memory);
  if (p.magic != kMagic) return 1;
  Ring a_ring(p.a), b_ring(p.b), c_ring(p.c);
  for (;;) {
    Output* c = c_ring.take<Output>();
    start_sum(c);
    for (uint32_t trip = 0; trip < p.trips; ++trip) {
      const Input* a = a_ring.take<Input>();
      const Input* b = b_ring.take<Input>();
      for (uint32_t repeat = 0; repeat < p.repeats; ++repeat) accumulate(a, b, c);
      a_ring.give_back();
      b_ring.give_back();
    }
    c_ring.give_back();
  }
}

}  // namespace npubench
