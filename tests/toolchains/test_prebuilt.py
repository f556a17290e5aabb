"""Binaries as workloads. Ours stand in for another compiler's, with the parameter blocks cut."""

import shlex
import struct

import pytest

import npubench
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu import cdo, pdi, txn, xclbin
from npubench.npu.dtypes import DType
from npubench.npu.registers import Role, locate
from npubench.workloads.operations import Matmul, Pack

MATMUL = {"shape": "64x64x64", "dtype": "i8", "tile": "16x32x16", "block": "4x8x8"}
FILES = {"xclbin": "design.xclbin", "insts": "insts.bin"}


def save(folder, design, anonymous=True, arguments=(0, 1, 2)):
    partition = xclbin.decode(design.xclbin)
    commands = cdo.decode(pdi.unwrap(partition.pdi))
    kept = [c for c in commands if not anonymous or locate(c.address).role is not Role.MEMORY]
    image = pdi.wrap(cdo.encode(kept))
    header, operations = txn.decode(design.insts)
    moved = [
        op._replace(argument=arguments[op.argument]) if isinstance(op, txn.Patch) else op
        for op in operations
    ]
    (folder / "design.pdi").write_bytes(image)
    (folder / "design.xclbin").write_bytes(xclbin.encode(partition._replace(pdi=image)))
    (folder / "insts.bin").write_bytes(txn.encode(header, moved))


def matmul(device="npu1", **layouts):
    operation = Matmul(64, 64, 64, DType.I8, DType.I32, **layouts)
    return compile_design(operation, Options(device=device, grid=(2, 2), tile=(16, 32, 16)))


def run(**keys):
    return npubench.run({"workload": [{**FILES, "block_order": "col", **keys}]}, backend="sim")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_cores_are_bound_from_their_bds(folder):
    save(folder, matmul())
    rows = run(**{**MATMUL, "block": ["4x8x8", "4x4x8"], "block_order": ["col", "row"]})
    assert list(rows.status) == ["ok", "mismatch", "mismatch", "mismatch"]
    assert set(rows.core_check) == {"assumed"}
    assert "not checked, since its cores hold no program" in rows.detail[0]
    assert set(rows.toolchain) == set(rows.compiler) == {"prebuilt"}
    assert rows.control_words[0] * 4 == (folder / "insts.bin").stat().st_size
    assert rows.grid.isna().all()


def test_the_device_is_the_streams_and_does_not_multiply(folder):
    save(folder, matmul("npu4", b_transposed=True))
    workload = {**FILES, **MATMUL, "block": "8x8x8", "block_order": "col", "b_layout": "col"}
    axes = {"device": ["npu1", "npu4"], "subsumption": [False, True]}
    rows = npubench.run({"axes": axes, "workload": [workload]}, backend="sim")
    assert rows[["device", "status"]].to_numpy().tolist() == [["npu4", "ok"]]


def test_a_parameter_block_needs_no_keys_and_wrong_ones_do_not_pass(folder):
    save(folder, matmul(), anonymous=False)
    assert run(shape="64x64x64", dtype="i8").status[0] == "ok"
    rows = run(**{**MATMUL, "tile": ["16x32x16", "32x32x16"], "block": ["4x8x8", "4x4x8"]})
    assert list(rows.status) == ["ok", "mismatch", "error", "error"]


def test_buffers_in_another_order_and_the_command_that_reproduces(folder, cli):
    save(folder, matmul(), arguments=(3, 0, 2))
    (row,) = run(**MATMUL, args="b, 12, c, a").itertuples()
    assert (row.status, row.args) == ("ok", "B,12,C,A")
    assert cli(*shlex.split(row.command)[1:]).status == 0
    assert run(**MATMUL, args="A,12,C,B").status[0] == "mismatch"


def test_hex_text_and_a_bare_pdi(folder):
    save(folder, compile_design(Pack("pack", (64, 64), DType.I32, (8, 8), (0, 1)), Options()))
    words = struct.iter_unpack("<I", (folder / "insts.bin").read_bytes())
    (folder / "insts.txt").write_text("".join(f"{word:08X}\r\n" for (word,) in words))
    rows = run(
        xclbin="design.pdi", insts=["insts.txt", "insts.bin"], shape="64x64", inner_tiles="8x8"
    )
    assert list(rows.status) == ["ok", "ok"]
    assert rows.binary_hash.nunique() == 1


def test_an_unbound_core_keeps_its_counts_and_gets_no_latency(folder):
    save(folder, matmul())
    rows = run(shape="64x64x64", dtype="i8")
    assert rows.status[0] == "skipped"
    assert "give the keys tile and block" in rows.detail[0]
    assert rows.instructions[0] > 0
    assert rows.latency_us.isna().all()


def test_a_tile_that_the_bds_contradict(folder):
    save(folder, matmul())
    rows = run(**{**MATMUL, "tile": "32x32x16"})
    assert rows.status[0] == "error"
    assert "the BDs of A move 256 bytes" in rows.detail[0]


def test_the_case_id_follows_the_files_place_beside_the_matrix(folder):
    ids = []
    for name, anonymous in (("one", True), ("two", False)):
        (folder / name).mkdir()
        save(folder / name, matmul(), anonymous)
        lines = (f'{key} = "{value}"' for key, value in {**FILES, **MATMUL}.items())
        (folder / name / "m.toml").write_text("\n".join(["[[workload]]", *lines]))
        ids.append(npubench.run(folder / name / "m.toml", timing_only=True).case_id[0])
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"xclbin": "absent.xclbin"}, "absent.xclbin: cannot read it"),
        ({"xclbin": "short.xclbin"}, "short.xclbin: truncated"),
        ({"insts": "short.bin"}, "short.bin: truncated"),
        ({"insts": "design.xclbin"}, "not a control stream"),
        ({"insts": None}, "needs both xclbin and insts"),
        ({"device": "npu4"}, "is for npu1"),
        ({"args": "A,B"}, "must name A, B and C once each"),
        ({"args": "A,B,D"}, "'d' is none of"),
        ({"block": "5x8x8"}, "does not divide tile"),
        ({"a_layout": "tiled"}, "not tiled"),
    ],
)
def test_bad_input_is_refused_before_any_work(folder, cli, keys, message):
    save(folder, matmul())
    (folder / "short.xclbin").write_bytes((folder / "design.xclbin").read_bytes()[:-9])
    (folder / "short.bin").write_bytes((folder / "insts.bin").read_bytes()[:-8])
    given = {key: value for key, value in {**FILES, **MATMUL, **keys}.items() if value}
    finished = cli("run", "none", *(f"--set={key}={value}" for key, value in given.items()))
    assert finished.status == 2
    assert message in finished.err
    assert not (folder / "results").exists()


def test_jitter_changes_the_time_and_not_the_result(folder):
    matrix = {"workload": [{"shape": "64x64x128", "tile": "16x16x16"}]}
    plain, *jittered = (npubench.run(matrix, jitter=seed).iloc[0] for seed in (None, 1, 1, 2))
    assert {row.status for row in jittered} == {"ok"}
    assert plain.latency_us < jittered[0].latency_us == jittered[1].latency_us
    assert jittered[1].latency_us != jittered[2].latency_us
    assert "--jitter 2" in jittered[2].command


def test_timing_only_gives_the_same_latency_and_says_that_it_checked_nothing(folder):
    matrix = {"workload": [{"shape": "128x128x256"}]}
    full, timed = (npubench.run(matrix, timing_only=flag).iloc[0] for flag in (False, True))
    assert (timed.latency_us, timed.checks) == (full.latency_us, 0)
    assert timed.detail.startswith("not checked")
