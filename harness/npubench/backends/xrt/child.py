"""The only code that touches pyxrt. It is run as a script, by whichever Python has pyxrt.

So it imports nothing but pyxrt and the standard library of Python 3.10. Each request on standard
input gets one reply. Both are a line of JSON, and then the byte strings whose sizes it lists.
"""

import json
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

Message = dict[str, Any]
Reply = tuple[Message, list[bytes]]

_TXN_OPCODE = 3
_INSTRUCTIONS, _FIRST_BUFFER = 1, 3  # among the arguments: opcode, stream, its words, buffers


def send(pipe: IO[bytes], message: Message, blobs: Sequence[bytes]) -> None:
    pipe.write(json.dumps({**message, "sizes": list(map(len, blobs))}).encode() + b"\n")
    for blob in blobs:
        pipe.write(blob)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Reply:
    # Anything else on the pipe was printed before this script started, as by a wrapper.
    line = next((line for line in pipe if line.startswith(b"{")), b"")
    if not line.endswith(b"\n"):
        raise EOFError
    message = json.loads(line)
    sizes = message.pop("sizes")
    blobs = [pipe.read(size) for size in sizes]
    if list(map(len, blobs)) != sizes:
        raise EOFError
    return message, blobs


class Loaded:
    """One hardware context, with its buffers bound to a run that can be started again."""

    def __init__(self, xrt: Any, device: Any, xclbin: bytes, insts: bytes, sizes: list[int]):
        self._directions = xrt.xclBOSyncDirection
        with TemporaryDirectory() as folder:
            path = Path(folder, "design.xclbin")
            path.write_bytes(xclbin)
            container = xrt.xclbin(str(path))
        kernels = container.get_kernels()
        if not kernels:
            raise ValueError("the xclbin has no kernel")
        declared = max(kernels, key=lambda kernel: kernel.get_num_args())
        slots = declared.get_num_args() - _FIRST_BUFFER
        if len(sizes) > slots:  # XRT would crash
            raise ValueError(f"the kernel takes {slots} buffers, and the case has {len(sizes)}")
        device.register_xclbin(container)
        self._context = xrt.hw_context(device, container.get_uuid())
        self._kernel = kernel = xrt.kernel(self._context, declared.get_name())
        self._insts = xrt.bo(device, len(insts), xrt.bo.cacheable, kernel.group_id(_INSTRUCTIONS))
        self._upload(self._insts, insts)
        self._buffers = [
            xrt.bo(device, size, xrt.bo.host_only, kernel.group_id(_FIRST_BUFFER + index))
            for index, size in enumerate(sizes)
        ]
        self.run = xrt.run(kernel)
        for index, value in enumerate([_TXN_OPCODE, self._insts, len(insts) // 4, *self._buffers]):
            self.run.set_arg(index, value)

    def write(self, contents: list[bytes]) -> None:
        for buffer, content in zip(self._buffers, contents, strict=True):
            if content:  # otherwise it stays as it is
                self._upload(buffer, content)

    def read(self, index: int) -> bytes:
        buffer = self._buffers[index]
        buffer.sync(self._directions.XCL_BO_SYNC_BO_FROM_DEVICE, buffer.size(), 0)
        return bytes(buffer.map())  # `bo.read` needs numpy

    def _upload(self, buffer: Any, content: bytes) -> None:
        buffer.write(content, 0)
        buffer.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE, len(content), 0)


class Server:
    """One public method a request."""

    def __init__(self) -> None:
        self._xrt: Any = None
        self._device: Any = None
        self._designs: dict[int, Loaded] = {}

    def open(self, _: list[bytes]) -> Reply:
        """The reply says how far it got: `pyxrt`, then `devices`, and then `info` or `refusal`."""
        try:
            import pyxrt
        except ImportError as error:
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == "pyxrt"
            return {"import_error": str(error), "is_absent": is_absent}, []
        self._xrt = pyxrt
        found = {"pyxrt": getattr(pyxrt, "__file__", ""), "devices": pyxrt.enumerate_devices()}
        if not found["devices"]:
            return found, []
        refusal = "XRT's devices are not NPUs"
        for index in range(found["devices"]):
            try:
                self._device = pyxrt.device(index)
            except RuntimeError as error:
                refusal = str(error).strip()
                continue
            info = self._info()
            if "0x10ee" not in info.get("pcie_info", ""):  # XRT also drives Xilinx's FPGA cards
                return {**found, "info": info}, []
        return {**found, "refusal": refusal}, []

    def _info(self) -> dict[str, str]:
        info = {}
        for query in ("name", "bdf", "pcie_info", "host", "platform"):
            with suppress(Exception):  # which queries work depends on XRT and the driver
                info[query] = self._device.get_info(getattr(self._xrt.xrt_info_device, query))
        with suppress(OSError, KeyError):
            info["firmware"] = Path("/sys/bus/pci/devices", info["bdf"], "fw_version").read_text()
        return info

    def load(self, blobs: list[bytes], design: int, buffers: list[int]) -> Reply:
        self._designs[design] = Loaded(self._xrt, self._device, blobs[0], blobs[1], buffers)
        return {}, []

    def unload(self, _: list[bytes], design: int) -> Reply:
        del self._designs[design]
        return {}, []

    def write(self, blobs: list[bytes], design: int) -> Reply:
        self._designs[design].write(blobs)
        return {}, []

    def read(self, _: list[bytes], design: int, index: int) -> Reply:
        return {}, [self._designs[design].read(index)]

    def launch(self, _: list[bytes], design: int, most: int, seconds: float, wait_ms: int) -> Reply:
        """Launches once, and then again until either bound is reached or a launch fails."""
        run, clock = self._designs[design].run, time.perf_counter_ns
        completed = self._xrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED
        times: list[int] = []
        end = clock() + seconds * 1e9
        while not times or (len(times) < most and clock() < end):
            start = clock()
            try:
                run.start()
                state = run.wait(wait_ms)
                stop = clock()
            except Exception as error:
                return {"ns": times, "failure": str(error), "after_ns": clock() - start}, []
            if state != completed:
                return {"ns": times, "failure": state.name, "after_ns": stop - start}, []
            times.append(stop - start)
        return {"ns": times}, []


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # XRT prints to standard output
    server = Server()
    with suppress(EOFError, BrokenPipeError):
        while True:
            request, blobs = receive(sys.stdin.buffer)
            try:
                reply = getattr(server, request.pop("do"))(blobs, **request)
            except Exception as error:
                reply = {"error": str(error).strip() or type(error).__name__}, []
            send(replies, *reply)
    os._exit(0)  # XRT aborts the process if a run that never ended is destroyed


if __name__ == "__main__":
    main()
