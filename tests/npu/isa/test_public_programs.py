"""Other compilers' core programs. They belong to others, so NPUBENCH_PUBLIC_BINARIES finds them.

Beside the pairs of `public-binaries.json`, its folder has `listings`, with two listings by Chess:

- `core_0_2.elf.lst`, from antonio-fc/lofty_Ryzen_NPU at a3d1e709, in
  `programming_examples/basic/vector_scalar_mul/build`;
- `mm_32x64x128.o.lst`, from 1bit-MONSTER/1bit-MONSTER at d3c90dbd, in `engine/npu/build/ternary_G`.
"""

import json
import os
import re
from pathlib import Path

import pytest

from npubench.npu import cdo, pdi, xclbin
from npubench.npu.device import DEVICES
from npubench.npu.isa import instruction_set, parse
from npubench.report.core_programs import decode, images
from tests.npu.isa.samples import AIE2, AIE2P

FOLDER = Path(os.environ.get("NPUBENCH_PUBLIC_BINARIES", ""))
INDEX = FOLDER / "public-binaries.json"
if not (FOLDER.name and INDEX.is_file()):
    pytest.skip("NPUBENCH_PUBLIC_BINARIES names no folder of binaries", allow_module_level=True)

PAIRS = {pair["id"]: pair for pair in json.loads(INDEX.read_text())["pairs"]}
LISTED_BUNDLE = re.compile(r"^\s*\d+\s+((?:0x\w\w )+)\s*([A-Z].*)$", re.MULTILINE)


def programs(name):
    design = xclbin.decode((FOLDER / name / Path(PAIRS[name]["xclbin"]["path"]).name).read_bytes())
    return images(cdo.decode(pdi.unwrap(design.pdi)))


@pytest.mark.parametrize("name", PAIRS)
def test_every_reached_bundle_encodes_to_its_own_bytes(name):
    found = programs(name)
    assert found or "dma-only" in name
    for image in found:
        isa, reached = decode(image)
        assert isa is instruction_set(DEVICES[PAIRS[name]["device"]])
        assert not reached.refused
        for address, bundle in reached.bundles.items():
            assert isa.encode(bundle) == image.code[address : address + bundle.size]


@pytest.mark.parametrize("name", [name for name in PAIRS if "gemm" in name])
def test_no_two_instructions_of_a_matmul_take_one_port_at_once(name):
    _, reached = decode(programs(name)[0])
    taken, flows = {}, []
    for cycle, bundle in enumerate(reached.bundles.values()):
        flows.append({each.form.flow for each in bundle.instructions})
        for each in bundle.instructions:
            for use in each.uses:
                other, shared = taken.setdefault(
                    (use.resource, cycle + use.stage), (each, use.shared)
                )
                assert other is each or (shared and use.shared), (other, each)
        if cycle >= 5 and flows[cycle - 5] & {"jump", "call", "return"}:
            taken.clear()


@pytest.mark.parametrize(
    ("isa", "name", "bundles"),
    [(AIE2, "core_0_2.elf.lst", 800), (AIE2P, "mm_32x64x128.o.lst", 206)],
)
def test_a_listing_by_chess_says_what_we_decode(isa, name, bundles):
    """Chess leaves out an offset of 0, and names the symbols that the linker has yet to fill in."""
    listed = LISTED_BUNDLE.findall((FOLDER / "listings" / name).read_text())
    assert len(listed) == bundles
    for hexadecimal, line in listed:
        code = bytes.fromhex(hexadecimal.replace("0x", ""))[::-1]
        ours = isa.decode(code)
        theirs = [text.strip() for text in line.split(";") if not text.strip().startswith("NOP")]
        assert ours.size == len(code)
        for instruction, text in zip(ours.instructions, theirs, strict=True):
            text = re.sub(r"(\[p\d)\]$", r"\1, #0]", text)
            text = re.sub(r"#[(A-Za-z_].*", "#symbol", text)
            unlinked = instruction.values.get("target", instruction.values.get("src"))
            assert parse(isa, text, {"symbol": unlinked}) == instruction
