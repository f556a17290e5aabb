"""A host of mlir-aie's usual form, on pyxrt alone. As a program, it checks one launch:

    usual.py XCLBIN INSTS INPUT... EXPECTED

Each of the last is a file that holds one buffer.
"""

import sys
from pathlib import Path

import pyxrt as xrt

TO_DEVICE = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
STATES = xrt.ert_cmd_state
COMPLETED = STATES.ERT_CMD_STATE_COMPLETED

device = xrt.device(0)


def buffer(content, flags=xrt.bo.host_only, group=0):
    bo = xrt.bo(device, len(content), flags, group)
    bo.write(content, 0)
    bo.sync(TO_DEVICE)
    return bo


def read(bo):
    bo.sync(FROM_DEVICE)
    return bytes(bo.map())


class Design:
    def __init__(self, xclbin="design.xclbin", insts="insts.bin"):
        container = xrt.xclbin(xclbin)
        device.register_xclbin(container)
        self.context = xrt.hw_context(device, container.get_uuid())
        self.name = container.get_kernels()[0].get_name()
        self.kernel = xrt.kernel(self.context, self.name)
        self.use(insts)

    def use(self, insts):
        self.insts = buffer(Path(insts).read_bytes(), xrt.bo.cacheable, self.kernel.group_id(1))

    def start(self, *buffers):
        return self.kernel(3, self.insts, self.insts.size(), *buffers)

    def run(self, *buffers):
        return self.start(*buffers).wait()


if __name__ == "__main__":
    design = Design(*sys.argv[1:3])
    *inputs, expected = (Path(name).read_bytes() for name in sys.argv[3:])
    buffers = [*map(buffer, inputs), buffer(bytes(len(expected)))]
    state = design.run(*buffers)
    passed = state == COMPLETED and read(buffers[-1]) == expected
    print(state.name, "PASS" if passed else "FAIL")
    sys.exit(not passed)
