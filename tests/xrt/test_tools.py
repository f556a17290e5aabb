"""AMD's own tools read what npubench writes, and the other way round."""

import json
import re
import subprocess
from collections import Counter

import pytest

from npubench.npu import txn, xclbin
from npubench.npu.access import BlockWrite, MaskWrite, Write

DESIGNS = {
    "pack": "op=pack shape=128x256 inner_tiles=32x16 subsumption=false",
    "unpack": "op=unpack shape=128x256 inner_tiles=32x16 stride_transfer=true device=npu4",
    "matmul": "shape=256x256x512 subsumption=false chain_bds=true",
    "wide matmul": "shape=512x512x256 dtype=i8 fold_waits=false device=npu4",
}
KINDS = {
    "WRITE": "writes",
    "BLOCKWRITE": "block_writes",
    "MASKWRITE": "mask_writes",
    "CUSTOM_OP_DDR_PATCH": "patches",
    "CUSTOM_OP_TCT": "waits",
}


@pytest.fixture(params=DESIGNS)
def design(request, cli, tmp_path):
    keys = [f"--set={key}" for key in DESIGNS[request.param].split()]
    assert cli("compile", "none", *keys, "--out", "designs").status == 0
    (folder,) = (tmp_path / "designs").iterdir()
    return folder


@pytest.fixture
def tool(xrt, design):
    def run(name, *arguments):
        command = [xrt / "usr/bin" / name, *arguments]
        return subprocess.check_output(command, cwd=design, text=True)

    return run


def numbers(op):
    """In the order in which aiebu-dump prints them."""
    match op:
        case BlockWrite():
            return [op.address, *op.data]
        case MaskWrite():
            return [op.address, op.mask, op.value]
        case Write():
            return [op.address, op.value]
        case txn.Patch():
            return [op.address, op.offset]
    return []


def test_xclbinutil_reads_our_xclbin(design, tool):
    dumps = [f"--dump-section={name}:JSON:{name}.json" for name in ("AIE_PARTITION", "IP_LAYOUT")]
    info = tool("xclbinutil", "--input", "design.xclbin", "--info", *dumps)
    written = xclbin.read_sections((design / "design.xclbin").read_bytes())
    assert [kind for kind in written if xclbin.Section(kind).name not in info] == []
    assert "MLIR_AIE:MLIRAIE" in (design / "IP_LAYOUT.json").read_text()
    theirs = json.loads((design / "AIE_PARTITION.json").read_text())["aie_partition"]
    ours = xclbin.decode((design / "design.xclbin").read_bytes())
    assert int(theirs["partition"]["column_width"]) == ours.columns
    assert tuple(map(int, theirs["partition"]["start_columns"])) == ours.start_columns
    assert (design / theirs["PDIs"][0]["file_name"]).read_bytes() == ours.pdi


def test_aiebu_dump_agrees_with_inspect(design, tool, cli):
    tool("aiebu-asm", "-t", "aie2txn", "-c", "insts.bin", "-o", "insts.elf")
    listing = cli("inspect", design / "insts.bin").out
    ours = {
        name: int(n.replace(",", "")) for name, n in re.findall(r"(?m)^(\w+) +([\d,]+)$", listing)
    }

    profile = tool("aiebu-dump", "-p", "insts.elf")
    assert f"{4 * ours['control_words']}B, {ours['instructions']}ops" in profile
    theirs = +Counter({kind: int(n) for kind, n in re.findall(r"XAIE_IO_(\w+) +(\d+)", profile)})
    assert theirs == +Counter({kind: ours[column] for kind, column in KINDS.items()})

    text = tool("aiebu-dump", "-d", "insts.elf")
    operations = txn.decode((design / "insts.bin").read_bytes()).operations
    printed = [int(number, 16) for number in re.findall(r"0x[0-9a-f]+", text)]
    assert printed == [number for op in operations for number in numbers(op)]
    patched = [op.argument for op in operations if isinstance(op, txn.Patch)]
    assert list(map(int, re.findall(r"#(\d+)", text))) == patched


def test_inspect_reads_the_elf_that_aiebu_asm_makes(design, tool, cli):
    tool("aiebu-asm", "-t", "aie2txn", "-c", "insts.bin", "-o", "insts.elf")
    done = cli("inspect", design / "insts.elf", design / "insts.bin")
    assert (done.status, "The disassemblies are the same" in done.out) == (0, True), done.out
