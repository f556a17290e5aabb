"""Other compilers' binaries on our simulator. They belong to others, so a setting finds them.

NPUBENCH_PUBLIC_BINARIES names a folder that holds `public-binaries.json`, and for each of its pairs
a folder named by the pair's id with the two files.
"""

import json
import os
import struct
from pathlib import Path

import pytest

import npubench
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.device import DEVICES
from npubench.npu.isa import instruction_set, reach
from npubench.npu.registers import Role, locate

FOLDER = Path(os.environ.get("NPUBENCH_PUBLIC_BINARIES", ""))
INDEX = FOLDER / "public-binaries.json"
if not (FOLDER.name and INDEX.is_file()):
    pytest.skip("NPUBENCH_PUBLIC_BINARIES names no folder of binaries", allow_module_level=True)

PAIRS = {pair["id"]: pair for pair in json.loads(INDEX.read_text())["pairs"] if pair["insts"]}
MATMULS = [name for name, pair in PAIRS.items() if pair["computes"]["kind"] == "matmul"]
COPY_ARGS = {
    "npu1-dma-only-loopback": "4,36864,input,8,output",
    "npu1-core-copy-i32": "input,4,output",
    "npu4-core-copy-i8": "input,output",
}
# What the rest compute: the arguments, the type of the result, and the body that makes %result.
VECTOR, SHORTS = "tensor<4096xbf16>", "tensor<4096xi16>"
FUNCTIONS = {
    "npu1-add-bf16": (
        f"%a: {VECTOR}, %b: {VECTOR}",
        VECTOR,
        f"%result = arith.addf %a, %b : {VECTOR}",
    ),
    "npu1-add-add-bf16-2core": (
        f"%a: {VECTOR}, %b: {VECTOR}, %c: {VECTOR}",
        VECTOR,
        f"%sum = arith.addf %a, %b : {VECTOR}\n%result = arith.addf %sum, %c : {VECTOR}",
    ),
    "npu1-scale-i16": (
        f"%a: {SHORTS}, %factor: tensor<1xi32>",
        SHORTS,
        f"""%first = arith.constant 0 : index
        %wide = tensor.extract %factor[%first] : tensor<1xi32>
        %short = arith.trunci %wide : i32 to i16
        %empty = tensor.empty() : {SHORTS}
        %factors = linalg.fill ins(%short : i16) outs(%empty : {SHORTS}) -> {SHORTS}
        %result = arith.muli %a, %factors : {SHORTS}""",
    ),
    "npu1-reduce-add-i32": (
        "%a: tensor<1024xi32>",
        "tensor<i32>",
        """%zero = arith.constant dense<0> : tensor<i32>
        %result = linalg.reduce { arith.addi } ins(%a : tensor<1024xi32>) outs(%zero : tensor<i32>)
            dimensions = [0]""",
    ),
}
KERNEL_CYCLES = {"npu1-gemm-i16-512-16core": 3038, "npu4-gemm-i8-128x2048x1024-32core": 1227}
COLUMNS = {
    "write32": "writes",
    "blockwrite": "block_writes",
    "maskwrite": "mask_writes",
    "ddr_patch": "patches",
    "tct_wait": "waits",
}


def files(name):
    return {
        key: str(FOLDER / name / Path(PAIRS[name][key]["path"]).name) for key in ("xclbin", "insts")
    }


def workload(name, folder):
    computes = PAIRS[name]["computes"]
    if name in COPY_ARGS:
        keys = {"op": "copy", "shape": computes["elements"], "dtype": computes["dtype"]}
        return {**files(name), **keys, "args": COPY_ARGS[name]}
    if name in FUNCTIONS:
        arguments, result, body = FUNCTIONS[name]
        text = f"func.func @f({arguments}) -> {result} {{\n{body}\nreturn %result : {result}\n}}"
        (folder / "f.mlir").write_text(text)
        return {**files(name), "mlir": str(folder / "f.mlir")}
    return {
        **files(name),
        "shape": "{M}x{N}x{K}".format(**computes),
        "dtype": computes["dtype_in"],
        "out_dtype": computes["dtype_out"],
    }


def run(keys, results, **flags):
    return npubench.run({"workload": [keys]}, backend="sim", results=results, **flags).iloc[0]


@pytest.mark.parametrize("name", PAIRS)
def test_it_is_ok_and_counted_as_in_the_index(name, tmp_path):
    row, indexed = run(workload(name, tmp_path), tmp_path), PAIRS[name]["txn"]
    assert (row.status, row.checks, row.device) == ("ok", 2, PAIRS[name]["device"]), row.detail
    if PAIRS[name]["enabled_cores"]:
        assert row.core_check == ("sampled" if name in MATMULS else "executed"), row.detail
    assert name not in KERNEL_CYCLES or row.kernel_cycles == KERNEL_CYCLES[name]
    assert row.instructions == indexed["ops"]
    assert {kind: row[column] for kind, column in COLUMNS.items()} == indexed["by_kind"]


@pytest.mark.parametrize("name", [name for name in MATMULS if "8192" not in name])
def test_a_matmul_is_ok_when_executed_and_takes_as_long(name, tmp_path):
    keys = workload(name, tmp_path)
    sampled, executed = run(keys, tmp_path), run(keys, tmp_path, execute_cores=True)
    assert (executed.status, executed.core_check) == ("ok", "executed"), executed.detail
    assert executed.latency_us == pytest.approx(sampled.latency_us, rel=0.04)


def test_a_stalled_transfer_means_a_reload(tmp_path):
    assert "loaded again" in run(workload("npu1-dma-only-loopback", tmp_path), tmp_path).detail


def test_an_add_described_as_a_copy_is_a_mismatch(tmp_path):
    keys = {"op": "copy", "shape": 4096, "dtype": "bf16", "args": "input,8192,output"}
    row = run({**files("npu1-add-bf16"), **keys}, tmp_path)
    assert row.status == "mismatch"


def damaged(name, folder, mnemonics, operand, change):
    """In the last core, changes the first such operand for which `change` gives a value."""
    keys, isa = workload(name, folder), instruction_set(DEVICES[PAIRS[name]["device"]])
    partition = xclbin.decode(Path(keys["xclbin"]).read_bytes())
    commands = cdo.decode(pdi.unwrap(partition.pdi))
    last = max(i for i, c in enumerate(commands) if locate(c.address)[1:3] == (Role.PROGRAM, 0))
    layout = struct.Struct(f"<{len(commands[last].data)}I")
    code = layout.pack(*commands[last].data)
    address, bundle, old = next(
        (address, bundle, each)
        for address, bundle in reach(isa, code).bundles.items()
        for each in bundle.instructions
        if each.form.mnemonic in mnemonics and change(each[operand]) is not None
    )
    new = old.form(**{**old.values, operand: change(old[operand])})
    instructions = [new if each is old else each for each in bundle.instructions]
    patch = isa.encode(isa.bundle(instructions, bundle.size))
    code = code[:address] + patch + code[address + bundle.size :]
    commands[last] = commands[last]._replace(data=layout.unpack(code))
    image = pdi.wrap(cdo.encode(commands))
    (folder / "damaged.xclbin").write_bytes(xclbin.encode(partition._replace(pdi=image)))
    return {**keys, "xclbin": str(folder / "damaged.xclbin")}


@pytest.mark.parametrize("name", ["npu1-gemm-i16-512-16core", "npu4-gemm-i8-128x2048x512-16core"])
@pytest.mark.parametrize("damage", ["operand", "inner loop", "trips", "lock id"])
def test_damage_to_one_core_is_caught(name, damage, tmp_path):
    trips = PAIRS[name]["computes"]["k_trips"]
    edits = {
        "operand": (["vmac"], "a", lambda register: "x1" if register == "x0" else "x0"),
        "inner loop": (["add.nc"], "b", lambda change: change - 1),
        "trips": (["mova"], "src", {trips - 1: trips - 5}.get),  # its last index; unrolled by 4
        "lock id": (["acq"], "id", {49: 59}.get),
    }
    row = run(damaged(name, tmp_path, *edits[damage]), tmp_path)
    assert row.status in ("mismatch", "timeout"), row.detail
