// Copies the program's own memory through a run list of two, and then has a list fail.
#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <numeric>
#include <vector>

#include <xrt/experimental/xrt_kernel.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

constexpr size_t WORDS = 64, BYTES = 4 * WORDS;
alignas(4096) uint32_t source[1024], target[1024];

int main() {
  std::ifstream file("insts.bin", std::ios::binary);
  std::vector<char> stream(std::istreambuf_iterator<char>(file), {});
  xrt::device device(0);
  xrt::hw_context context(device, device.register_xclbin(xrt::xclbin(std::string("design.xclbin"))));
  xrt::kernel kernel(context, "MLIR_AIE");
  xrt::bo insts(device, stream.size(), XCL_BO_FLAGS_CACHEABLE, kernel.group_id(1));
  insts.write(stream.data());
  insts.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  auto copy = [&](xrt::bo &from, xrt::bo &to) {
    xrt::run run(kernel);
    run.set_arg(0, uint64_t{3}), run.set_arg(1, insts), run.set_arg(2, uint32_t(stream.size() / 4));
    run.set_arg(3, from), run.set_arg(4, to);
    return run;
  };

  xrt::bo in(device, source, BYTES, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(3));
  xrt::bo between(device, BYTES, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(3));
  xrt::bo out(device, target, BYTES, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(4));
  xrt::bo small(device, 4, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(4));
  std::iota(source, source + WORDS, 1);
  in.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  xrt::runlist good(context), bad(context);
  good.add(copy(in, between)), good.add(copy(between, out));
  good.execute(), good.wait();
  out.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  if (!std::equal(source, source + WORDS, target)) return 1;

  xrt::run culprit = copy(in, small);
  bad.add(copy(in, out)), bad.add(culprit), bad.add(copy(in, out));
  try {
    bad.execute(), bad.wait();
  } catch (const xrt::runlist::command_error &error) {
    return error.get_run().get_handle() == culprit.get_handle() ? 0 : 2;
  }
  return 3;
}
