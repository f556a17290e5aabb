"""The control code that came before TXN. Its words are laid out as mlir-aie's IPU target did."""

import numpy as np
import pytest

import npubench
from npubench.matrix.binaries import read_binaries
from tests.simulator.handmade import loopback

PROLOGUE = [3, 0, 0x55FF]
VALID = 1 << 25
# Words 2 to 4 of argument 2 go to the start of argument 0.
COPY = [
    *(0x0600_0101, 0, 3, 0, 0, 0, 0, 0, 0, VALID),
    *(0x0200_0000, 0x1D204, 0x8000_0001),
    *(0x0600_0120, 0, 3, 8, 0, 0, 0, 0, 0, VALID),
    *(0x0200_0000, 0x1D214, 0),
    *(0x0300_0000, 0x0001_0100),
]


def files(folder, words):
    xclbin, insts = loopback().save(folder)
    insts.write_text("".join(f"{word:08X}\n" for word in PROLOGUE + words))
    return xclbin, insts


def test_it_runs_on_the_simulator_and_is_called_a_translation(tmp_path, cli):
    xclbin, insts = files(tmp_path, COPY)
    target, source = np.zeros(3, np.int32), np.arange(5, dtype=np.int32)
    npubench.load(xclbin, insts).launch(target, np.zeros(1), source, backend="sim")
    assert target.tolist() == [2, 3, 4]
    assert "translation into TXN" in cli("inspect", str(insts)).out
    assert "DPU sequence" in read_binaries(str(xclbin), str(insts)).why_not_runnable


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (COPY[:-1], "truncated: the operation at word 29"),
        ([0x0E00_0000], "unknown opcode 14"),
        ([0x0200_0700, 0, 0], "a tile that its device lacks"),
        ([0x0600_0201, *COPY[1:]], "2 columns at once"),
    ],
)
def test_what_cannot_be_translated_is_refused(tmp_path, words, message):
    with pytest.raises(ValueError, match=message):
        npubench.load(*files(tmp_path, words))
