"""The inspect command and its disassembly."""

import re
from dataclasses import astuple

import pytest

from npubench.npu import cdo, pdi, txn, xclbin
from npubench.npu.access import BlockWrite, MaskPoll, MaskWrite, Write
from npubench.npu.errors import FormatError
from npubench.report.disassembly import disassemble
from tests.npu.samples import GROUPED_PDI, PDI, XCLBIN, marked, stream_bytes, with_pdis
from tests.vectors import load

BDS = {case["name"]: case for case in load("bd_registers")["cases"]}
STRIDED_COPY = """\
0  block shim (5,0)  BD 3: [64, 32] [256, 1] at 0x0, burst 512 B, cache=2
1  patch shim (5,0)  BD 3: argument 0 + 0x400
2  push  shim (5,0)  MM2S 1: BD 3, 1 run
3  block shim (5,0)  BD 15: [2048] [1] at 0x0, burst 512 B, cache=2
4  patch shim (5,0)  BD 15: argument 1 + 0x0
5  mask  shim (5,0)  S2MM 1 control: controller_id=15 (mask 0x1f00)
6  push  shim (5,0)  S2MM 1: BD 15, 1 run, token
7  wait  shim (5,0)  S2MM 1: token
"""


@pytest.fixture
def inspect(cli, tmp_path):
    """Runs the command on files with these names and contents. None leaves a file out."""

    def run(**files):
        for name, content in files.items():
            if content is not None:
                (tmp_path / name).write_bytes(content)
        return astuple(cli("inspect", *files))

    return run


def test_a_file_over_the_limit_is_refused(inspect, monkeypatch):
    monkeypatch.setattr("npubench.matrix.binaries.MAX_FILE_MIB", 0)
    status, _, error = inspect(large=XCLBIN)
    assert status == 2
    assert "over the limit of" in error


def test_a_long_diff_starts_at_the_first_difference_and_has_a_limit(inspect, monkeypatch):
    monkeypatch.setattr("npubench.report.listing.MAX_DIFF_LINES", 4)
    header = txn.decode_header(stream_bytes("copy_4k_npu1_mlir-aie"))
    old, new = (
        txn.encode(header, [Write(0x200000, n + change * (n >= 10)) for n in range(30)])
        for change in (0, 0x100)
    )
    _, text, _ = inspect(old=old, new=new)
    assert "The first 11 lines are the same" in text
    added = [row[-1] for row in rows(text) if row[:1] == ["+write"]]
    assert added == [f"{0x100 + n:#010x}" for n in range(10, 14)]


def rows(text):
    return [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(("form", "words"), [("mlir-aie", "75"), ("aie-rt-compact", "64")])
def test_control_stream(inspect, form, words):
    status, out, _ = inspect(insts=stream_bytes(f"strided_copy_npu4_{form}"))
    assert status == 0
    assert out.endswith(STRIDED_COPY)
    assert "for npu4" in out
    assert ["control_words", words] in rows(out)


def test_hex_text_may_have_comments_and_a_stream_operations_of_its_own(inspect):
    header = txn.decode_header(stream_bytes("copy_4k_npu1_mlir-aie"))
    words = memoryview(txn.encode(header, [txn.Other((0x86, 12, 7)), Write(0x1D214, 0)])).cast("I")
    text = "# a title\r\n" + "".join(f"{word:08x}  # a word\r\n" for word in words)
    status, out, _ = inspect(insts=text.encode())
    assert status == 0 and ["other_ops", "1"] in rows(out) and "MM2S 0: BD 0, 1 run" in out


def test_an_xclbin_with_two_pdis_is_listed_and_compared_but_not_run(inspect):
    small = pdi.wrap(cdo.encode([Write(0x021C0000, 2)]))
    status, out, _ = inspect(both=with_pdis(PDI, small))
    assert status == 0 and "section AIE_PARTITION" in out
    assert f"PDI 1 of 2: {len(PDI)} bytes\nPDI 2 of 2: {len(small)} bytes\n" in out
    first, second = re.split(r"PDI \d of 2:\n", out)[1:]
    assert ["program_bytes", "1200"] in rows(first) and ["commands", "1"] in rows(second)
    assert second.endswith("lock 0: value=2\n")
    _, diff, _ = inspect(old=with_pdis(PDI, PDI), new=with_pdis(PDI, small))
    assert ["program_bytes", "2400", "1200", "-1200"] in rows(diff)
    assert "PDI 2 of 2: truncated" in inspect(cut=with_pdis(PDI, small[:-20]))[2]
    with pytest.raises(FormatError, match="2 PDIs, and npubench runs only an xclbin with one"):
        xclbin.decode(with_pdis(PDI, small))


@pytest.mark.parametrize(("cut", "data"), [(0, "0x1 0x2 0x3 0x4 0x5 0x6"), (20, "0x1")])
def test_a_pdi_that_xclbinutil_has_regrouped(inspect, cut, data):
    status, out, _ = inspect(design=GROUPED_PDI[: len(GROUPED_PDI) - cut])
    assert status == 0 and "regrouped by xclbinutil" in out
    assert ("cut off the last 20 bytes" in out) == bool(cut)
    assert out.splitlines()[-6:] == [
        "0  write mem  (1,1)  lock 0: value=2",
        "1  write mem  (1,1)  lock 1: value=3",
        "2  mask  core (1,3)  core control: reset=0",
        "3  write mem  (1,1)  lock 2: value=4",
        "4  block core (0,2)  memory 0x400: 0x0 0x0",
        f"5  block core (0,2)  memory 0x800: {data}",
    ]
    assert "truncated" in inspect(design=GROUPED_PDI[:-8])[2]


def test_pdi_records_may_share_an_image_up_to_a_limit(inspect, monkeypatch):
    shared = bytearray(with_pdis(PDI, b""))
    first = 0x1F0 + 192
    shared[first + 96 : first + 192] = shared[first : first + 96]
    assert inspect(design=bytes(shared))[1].count("program 0x0: 1200 bytes") == 2
    monkeypatch.setattr(xclbin, "HEAP_BYTES", len(PDI))
    assert "over the limit" in inspect(design=bytes(shared))[2]


def test_a_mark_whose_own_check_fails_leaves_the_pdi_plain(inspect):
    _, out, _ = inspect(plain=PDI, marked=marked(PDI, 1, 16, 0x1234))
    assert out.endswith("The disassemblies are the same.\n")


def test_xclbin(inspect):
    status, out, _ = inspect(design=XCLBIN)
    assert status == 0
    assert "section IP_LAYOUT: 88 bytes\n" in out
    assert "partition: width 1, from column 1 or 2\n" in out
    assert ["program_bytes", "1200"] in rows(out)
    assert "program 0x0: 1200 bytes, sha256 " in out
    assert "vector kernel, bf16 -> f32, tile 32x16x64, blocks 4x4x8 by column, trips 5" in out
    assert "operand B (transposed): buffers at 0x4000 0x4800, acquire lock 3, release lock 2" in out
    assert "write core (0,2)  route south1 -> dma0\n" in out


def test_diff(inspect):
    old = stream_bytes("strided_copy_npu4_mlir-aie")
    header, operations = txn.decode(old)
    status, out, _ = inspect(old=old, new=txn.encode(header, operations[1:]))
    assert status == 0
    assert ["instructions", "8", "7", "-1"] in rows(out)
    assert [line for line in out.splitlines() if line.startswith(("-", "+"))] == [
        "--- old",
        "+++ new",
        "-block shim (5,0)  BD 3: [64, 32] [256, 1] at 0x0, burst 512 B, cache=2",
    ]


def test_diff_of_equal_files(inspect):
    assert inspect(old=PDI, new=PDI)[1].endswith("The disassemblies are the same.\n")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"absent": None}, "absent: cannot read it: No such file"),
        ({"empty": b""}, "empty: truncated"),
        ({"cut": XCLBIN[:-1]}, "cut: truncated"),
        ({"whole": PDI, "cut": PDI[:400]}, "cut: truncated"),
        ({"picture": b"\x89PNG" + bytes(60)}, "picture: not a TXN control stream"),
        ({"lfs": b"version https://git-lfs.github.com/spec/v1\nsize 9\n"}, "run `git lfs pull`"),
        ({"link": b"final_v2.xclbin"}, "only the path final_v2.xclbin, as git writes a symbolic"),
        ({"prose": b"To build it, run make.\n"}, "line 1 is not one hexadecimal word"),
        ({"wide": "06030100\n".encode("utf-16")}, "UTF-16 text: save it as UTF-8"),
        ({"old": b"00000011\n" + b"00000000\n" * 16}, "the control format from before TXN"),
        ({"bare": b"02000000\n0003300c\n00000001\n"}, "the control format from before TXN"),
        ({"board": PDI[:16] + b"\x66\x55\x99\xaaXNLX" + bytes(400)}, "boots a Versal chip"),
        ({"design": XCLBIN, "insts": stream_bytes("iree_no_ops")}, "only two of a kind"),
    ],
)
def test_bad_input(inspect, files, message):
    status, out, error = inspect(**files)
    assert (status, out) == (2, "")
    assert message in error


DESCRIPTIONS = {
    "shim_3d_outer_wrap_not_stored": "[5, 8, 16] [16, 512, 1] at 0x80, burst 256 B",
    "shim_iteration": "[512] [1] at 0x0, iterate 4 by 512, burst 256 B",
    "shim_address_above_4g": "[64] [1] at 0x123480000abc, burst 256 B",
    "mem_4d_block_layout": "[16, 8, 4, 4] [128, 4, 32, 1] at 0x4000",
    "mem_pad_3d_distinct": "[5+2+6, 3+6+4, 1+8+2] [48, 8, 1] at 0x0",
    "mem_pong": "[2048] [1] at 0x2000, acquire lock 2 >= 1, release lock 3 +1, next BD 0",
    "mem_west_neighbour": "[1024] [1] at west 0x7f000, acquire west lock 0 >= 1, "
    "release west lock 63 +1",
    "mem_acquire_equal": "[16] [1] at 0x0, acquire lock 6 == 3",
    "mem_not_valid": "[4] [1] at 0x0, NOT VALID",
    "core_iteration": "[128] [1] at 0x2000, iterate 16 by 128 from 5",
    "core_dims_at_maximum": "[255, 255] [8192, 8192] cut to 256 words at 0x0",
}


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_bd(name):
    case = BDS[name]
    words = tuple(int(word, 16) for word in case["words"])
    (line,) = disassemble(BlockWrite(int(case["address"], 16), words))
    assert line.endswith(f"BD {case['bd_id']}: {DESCRIPTIONS[name]}")


def test_a_block_write_of_two_bds_shows_both():
    block = txn.decode(stream_bytes("two_bds_in_one_block")).operations[0]
    first, second = disassemble(block)
    assert "BD 0: [64] [1]" in first
    assert "BD 1: [128] [1]" in second


@pytest.mark.parametrize(
    ("operation", "text"),
    [
        (Write(0x0E01D20C, 0x80FF000F), "push  shim (7,0)  S2MM 1: BD 15, 256 runs, token"),
        (Write(0x021C0000, 2), "write mem  (1,1)  lock 0: value=2"),
        (Write(0x0003F008, 0xC0000045), "master south0: enable=1 packet=1 msel_mask=8 arbiter=5"),
        (Write(0x0001D00C, 0x01800027), "BD 0 word 3: d0_wrap=24 d0_step=40"),
        (Write(0x0021F000, 0x41), "lock 0: value=1 (0x00000041)"),
        (Write(0xABC00DEF, 0x314), "write ?    (85,28)  register 0x00def: 0x00000314"),
        (MaskWrite(0x02332000, 0, 2), "mask  core (1,3)  core control: reset=0"),
        (MaskPoll(0x0201D22C, 0, 0x78003C), "MM2S 1 status until 0x00000000 mask 0x0078003c"),
        (txn.Other((0x206,)), "preempt 0x2"),
        (txn.Other((0x86, 12, 7)), "custom 0x86: 0x0 0xc 0x7"),
    ],
)
def test_operation(operation, text):
    (line,) = disassemble(operation)
    assert line.endswith(text)
