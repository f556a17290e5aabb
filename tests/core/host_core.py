"""The core program compiled for the host, with this module as its locks and its DMA."""

import shutil
import struct
import subprocess
from itertools import cycle
from pathlib import Path

import pytest

from npubench.npu import parameters
from npubench.npu.device import L1_BYTES
from npubench.toolchains.peano import definitions, sources

COMPILER = shutil.which("c++")
needs_compiler = pytest.mark.skipif(COMPILER is None, reason="there is no C++ compiler")

_ARCHITECTURES = {"npu1": 20, "npu4": 21}
_OWN_LOCKS = 48
_JUNK = b"\x7b"


def build(folder, device, core):
    for name, text in sources().items():
        (folder / name).write_text(text)
    command = [
        *(COMPILER, "-std=gnu++17", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"),
        *("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"),
        *("-include", Path(__file__).parent / "host" / "tile.h"),
        f"-D__AIEARCH__={_ARCHITECTURES[device]}",
        *definitions(core),
    ]
    subprocess.run([*command, "matmul.cc", "-o", "core"], cwd=folder, check=True)
    return folder / "core"


def run(program, core, trips):
    """Feeds the (A, B) tiles of `trips`, and returns each C tile that the core gives back.

    A buffer holds junk whenever the core does not own it, and the core may change only its C.
    """
    block = struct.pack("<32I", *parameters.encode(core))
    memory = memoryview(bytearray(block.ljust(L1_BYTES, _JUNK)))
    a_buffers, b_buffers, c_buffers = (
        cycle([slice(start, start + size) for start in operand.addresses])
        for operand, size in zip(core.operands, core.operand_bytes, strict=True)
    )
    results = []
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def run_until(lock, change, writable=slice(0)):
            process.stdin.write(memory)
            process.stdin.flush()
            answer = process.stdout.read(8 + L1_BYTES)
            assert answer, f"the core stopped with status {process.wait()}"
            assert struct.unpack_from("<2i", answer) == (_OWN_LOCKS + lock, change)
            memory[writable] = answer[8:][writable]
            assert bytes(memory) == answer[8:], "the core wrote outside its C buffer"

        def take_back(buffer):
            content = bytes(memory[buffer])
            memory[buffer] = _JUNK * len(content)
            return content

        for first in range(0, len(trips), core.trips):
            c = next(c_buffers)
            run_until(core.c.acquire, -1)
            for a_tile, b_tile in trips[first : first + core.trips]:
                a, b = next(a_buffers), next(b_buffers)
                run_until(core.a.acquire, -1, c)
                memory[a] = a_tile
                run_until(core.b.acquire, -1, c)
                memory[b] = b_tile
                run_until(core.a.release, 1, c)
                take_back(a)
                run_until(core.b.release, 1, c)
                take_back(b)
            run_until(core.c.release, 1, c)
            results.append(take_back(c))
    return results
