"""Whatever happens to a core's machine code, a run gives a row and `inspect` a listing."""

import os
import random
import struct
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

import npubench
from npubench.backends import interface
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.core import PROGRAM_BYTES, PROGRAM_OFFSET
from npubench.npu.device import DEVICES, WORD, split_address
from npubench.npu.isa import instruction_set, reach
from npubench.simulator.load import running

RUNS = int(os.environ.get("NPUBENCH_FUZZ_RUNS", "300")) // 30
KEYS = {"shape": "16x16x32", "dtype": "i8"}
FILES = {"xclbin": "damaged.xclbin", "insts": "design/insts.bin"}

pytestmark = pytest.mark.slow  # the interpreter has to be compiled


def build(device):
    npubench.compile(**KEYS, device=device, grid="1x1", tile="16x16x16").save("design")


def edit_program(edit):
    def edited(command):
        is_code = split_address(getattr(command, "address", 0))[1] == PROGRAM_OFFSET
        return BlockWrite(command.address, tuple(edit(list(command.data)))) if is_code else command

    design = xclbin.decode(Path("design/design.xclbin").read_bytes())
    commands = map(edited, cdo.decode(pdi.unwrap(design.pdi)))
    image = pdi.wrap(cdo.encode(list(commands)))
    Path(FILES["xclbin"]).write_bytes(xclbin.encode(design._replace(pdi=image)))


def damage(words, chance):
    at = chance.randrange(len(words))
    flipped = words[at] ^ 1 << chance.randrange(32)
    words[at] = chance.choice([flipped, flipped, 0, chance.getrandbits(32), chance.choice(words)])
    return words[: at + 1] if chance.random() < 0.1 else words


def damage_that_decodes(isa, words, chance):
    """Most other damage never reaches the interpreter."""
    while True:
        damaged = damage(list(words), chance)
        if not reach(isa, struct.pack(f"<{len(damaged)}I", *damaged)).refused:
            return damaged


def run(**flags):
    return npubench.run({"workload": [KEYS | FILES]}, backend="sim", **flags).iloc[0]


@pytest.mark.parametrize("device", ["npu1", "npu4"])
def test_damaged_code_fares_alike_when_sampled_and_when_executed(cli, monkeypatch, device):
    monkeypatch.setattr(running, "RUNAWAY_BUNDLES", 1 << 16)
    faults = []
    monkeypatch.setattr(interface, "describe_fault", lambda e: faults.append(e) or "our own fault")
    build(device)
    endings = Counter()
    for seed in range(RUNS):
        how = partial(damage_that_decodes, instruction_set(DEVICES[device])) if seed % 3 else damage
        edit_program(partial(how, chance=random.Random(seed)))
        assert cli("inspect", FILES["xclbin"]).status == 0, seed
        sampled, executed = run(), run(execute_cores=True)
        assert not faults, (seed, faults)
        assert (sampled.status == "ok") == (executed.status == "ok"), (seed, executed.detail)
        assert executed.status == "ok" or executed.detail
        endings[executed.status] += 1
    assert len(endings) > 1


def test_code_beyond_program_memory_is_refused(cli):
    build("npu1")
    edit_program(lambda words: words + [0] * (PROGRAM_BYTES // WORD - len(words)))
    assert run().status == "ok"
    edit_program(lambda words: words + [0] * (PROGRAM_BYTES // WORD + 1 - len(words)))
    row = run()
    assert row.status == "error" and "16,388 bytes, and a core holds 16,384" in row.detail
    assert cli("inspect", FILES["xclbin"]).status == 0
