"""`npubench emulate`: what hosts do through the real XRT, and what they get wrong."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import npubench
from npubench.npu import txn, xclbin
from tests.simulator.handmade import READ, WRITE, loopback, through_l2
from tests.test_design import delay_line
from tests.xrt.conftest import HOSTS

HERE = Path()
COPY = """
design, source, target = Design(), buffer(DATA), buffer(ZEROS)
assert design.run(source, target) == COMPLETED and read(target) == DATA
"""


@pytest.fixture(autouse=True)
def copy_in_the_folder(cli):
    through_l2().save(HERE)


def passes(done, launches):
    assert (done.status, "warning" in done.err) == (0, False), done.err
    assert re.search(rf"{launches} launch(es)? on a virtual npu1, {launches} ok\.", done.err)


def test_the_summary_the_row_and_the_timeline_agree_with_a_plain_simulation(emulate, cli):
    keys = {"op": "copy", "shape": 64, "xclbin": "design.xclbin", "insts": "insts.bin"}
    plain = npubench.run({"workload": [keys]}, backend="sim", results="plain").iloc[0]
    script = COPY + "design.run(source, target), design.run(source, target)"
    done = emulate(script, "--results=kept", "--timeline=new/t.json")
    passes(done, 3)
    counts = f"{plain.instructions} {plain.control_words} 256 256"
    assert f"1-3 1 ok {plain.latency_us:.1f} {counts}" in done.err and done.out == ""
    (_, row), *others = npubench.load_results("kept").iterrows()
    same = ["status", "latency_source", "latency_us", "instructions", "bytes_read", "device"]
    assert (row[same].tolist(), row.checks, others) == (plain[same].tolist(), 0, [])
    events = json.loads(Path("new/t.json").read_text())["traceEvents"]
    assert sum(event.get("args", {}).get("bytes", 0) for event in events) == 4 * 256

    through_l2(free=0).save(HERE)
    assert emulate(script, "--results=kept").status == 1
    assert cli("compare", "previous", "latest", "--results=kept").status == 1
    assert cli("report", "--results=kept").status == 0


def test_a_hang_ends_as_the_drivers_timeout_and_says_who_waits_for_whom(emulate):
    through_l2(free=0).save(HERE)
    done = emulate("sys.exit(Design().run(buffer(DATA), buffer(ZEROS)).value)")
    assert done.status == 8
    assert re.search(r"launch 1 ends in state TIMEOUT: deadlock.*waits for.*lock 0", done.err)


@pytest.mark.parametrize(
    ("buffers", "words"),
    [
        ("buffer(DATA), buffer(bytes(8))", "bytes 0 to 256 of argument 1 are out of bounds"),
        ("buffer(DATA)", "argument 1 are out of bounds; it has 0"),
    ],
)
def test_a_fault_ends_as_an_error_and_the_next_launch_works(emulate, buffers, words):
    done = emulate(f"""
        design, target = Design(), buffer(ZEROS)
        assert design.run({buffers}) == STATES.ERT_CMD_STATE_ERROR
        assert design.run(buffer(DATA), target) == COMPLETED and read(target) == DATA
    """)
    assert done.status == 0 and words in done.err and "1 ok, 1 error" in done.err


def test_another_devices_binary_names_the_flag(emulate):
    done = emulate(COPY, "--device=strix")
    assert done.status == 1 and "the flag --device npu1" in done.err


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            "source.write(ZEROS, 0); design.run(source, target); assert read(target) == DATA",
            "launch 1 reads stale data from argument 0",
        ),
        (
            "design.run(source, target); assert bytes(target.map()) == ZEROS",
            "launch 1 wrote argument 1, and the program saw only stale data",
        ),
        (
            "design.run(source, target); target.sync(FROM_DEVICE, 64, 0)",
            "launch 1 wrote argument 1",
        ),
        (
            "design.run(source, target); target.sync(TO_DEVICE); assert read(target) == ZEROS",
            "launch 1 wrote argument 1, and a sync to the device puts stale data over that",
        ),
        (
            "source.write(ZEROS, 0); assert read(source) == DATA",
            "a sync from the device puts stale data over what the program wrote",
        ),
        (
            "size = design.insts.size(); content = bytes(design.insts.map())\n"
            "design.insts = xrt.bo(device, size, xrt.bo.cacheable, design.kernel.group_id(1))\n"
            "design.insts.write(content, 0); assert design.run(source, target) != COMPLETED",
            "stale data from the instruction buffer",
        ),
    ],
)
def test_a_forgotten_sync_gives_stale_data_and_a_warning(emulate, script, words):
    done = emulate("design, source, target = Design(), buffer(DATA), buffer(ZEROS)\n" + script)
    assert (done.status, words in done.err) == (0, True), done.err


@pytest.mark.parametrize("spare", [0, 64])
def test_a_forgotten_wait_gives_stale_data_and_a_warning(emulate, monkeypatch, spare):
    monkeypatch.setattr("npubench.backends.virtual.scheduler._UNAWAITED_S", 60)
    done = emulate(f"""
        design, source, target = Design(), buffer(DATA), buffer(bytes(256 + {spare}))
        run = design.start(source, target)
        assert not any(read(target)) and run.wait(1) == COMPLETED and read(target)[:256] == DATA
    """)
    assert done.status == 0 and "wait for the run first" in done.err


def test_one_half_may_be_read_while_the_other_is_written(emulate):
    script = """
        design, source, parent = Design(), buffer(DATA), buffer(2 * ZEROS)
        first, second = xrt.bo(parent, 256, 0), xrt.bo(parent, 256, 256)
        design.run(source, first)
        run = design.start(source, second)
        assert read(parent)[:256] == DATA and run.wait() == COMPLETED and read(second) == DATA
    """
    passes(emulate(script), 2)


def test_a_launch_that_the_program_leaves_behind_is_mentioned(emulate, monkeypatch):
    monkeypatch.setattr("npubench.backends.virtual.scheduler._UNAWAITED_S", 60)
    done = emulate(COPY + "import os; run = design.start(source, target); os._exit(0)")
    assert "1 ok. npubench: warning: 1 more started and never finished" in done.err


def test_the_rows_of_a_command_that_fails_its_own_check_are_not_ok(emulate, cli):
    script = COPY + "assert read(target) == open('expected', 'rb').read()"
    for status, expected in enumerate((bytes(range(256)), b"other")):
        Path("expected").write_bytes(expected)
        assert emulate(script, "--results=kept").status == status
    assert npubench.load_results("kept").status.tolist() == ["ok", "error"]
    assert cli("compare", "previous", "latest", "--results=kept").status == 1


def test_a_program_built_with_a_sanitizer_starts(cli):
    Path("main.c").write_text("int main(void) { return 7; }")
    if subprocess.run(["cc", "-fsanitize=address", "main.c"]).returncode:
        pytest.skip("the C compiler has no AddressSanitizer")
    assert cli("emulate", "./a.out").status == 7


def test_a_host_that_polls(emulate):
    script = """
        import time
        design, source, target = Design(), buffer(DATA), buffer(ZEROS)
        run = design.start(source, target)
        while run.state() != COMPLETED:
            time.sleep(0.01)
        assert read(target) == DATA
    """
    passes(emulate(script), 1)


def test_sub_buffers_of_one_parent_and_a_buffer_that_is_passed_twice(emulate):
    binary = loopback()
    for source, target in ((0, 1), (2, 3)):
        binary.send(16, argument=source, token=True)
        binary.receive(16, argument=target)
        binary.wait(READ)
        binary.wait(WRITE)
    binary.save(HERE)
    script = """
        parent = buffer(DATA)
        a, b, c, d = (xrt.bo(parent, 64, offset) for offset in range(0, 256, 64))
        assert Design().run(d, a, a, c) == COMPLETED
        assert read(parent) == DATA[192:] + DATA[64:128] + 2 * DATA[192:]
    """
    passes(emulate(script), 1)


def test_more_than_five_buffers(emulate, monkeypatch):
    monkeypatch.setattr(xclbin, "BUFFER_ARGUMENTS", 8)
    binary = loopback()
    binary.send(64, argument=5, at=txn.HOST_BASE // 4)
    binary.receive(64, argument=7, at=txn.HOST_BASE // 4)
    binary.wait(WRITE)
    binary.save(HERE)
    script = """
        buffers = [buffer(DATA if number == 5 else ZEROS) for number in range(8)]
        assert Design().run(*buffers) == COMPLETED and read(buffers[7]) == DATA
    """
    passes(emulate(script), 1)


def test_each_context_keeps_its_state_whichever_stream_it_runs(emulate):
    binary = delay_line()
    binary.save(HERE)
    swapped = [
        op._replace(argument=1 - op.argument) if isinstance(op, txn.Patch) else op
        for op in binary.control
    ]
    Path("swapped.bin").write_bytes(txn.encode(txn.Header.for_device(binary.device), swapped))
    script = """
        first, second, out = Design(), Design(), buffer(bytes(8))
        first.run(buffer(b"11111111"), out), second.run(buffer(b"22222222"), out)
        first.use("swapped.bin")
        first.run(out, buffer(b"33333333"))
        assert read(out) == b"11111111"
        second.run(buffer(b"44444444"), out)
        assert read(out) == b"22222222"
    """
    passes(emulate(script), 4)


def test_each_kernel_of_an_xclbin_has_its_own_pdi(emulate, xrt):
    """xclbinutil adds a kernel whose lock is wrong, so only that one hangs."""
    tool = xrt / "usr/bin/xclbinutil", "--quiet", "--input=design.xclbin"
    subprocess.run([*tool, "--dump-section=AIE_PARTITION:JSON:partition.json"], check=True)
    partition = json.loads(Path("partition.json").read_text())
    (first,) = pdis = partition["aie_partition"]["PDIs"]
    group = {**first["cdo_groups"][0], "dpu_kernel_ids": ["0x902"]}
    uuid = "00000000-0000-0000-0000-000000000002"
    pdis.append({"uuid": uuid, "file_name": "hanging.pdi", "cdo_groups": [group]})
    Path("partition.json").write_text(json.dumps(partition))
    Path("hanging.pdi").write_bytes(xclbin.decode(through_l2(free=0).files()[0]).pdi)
    arguments = [("uint64_t", 0), ("char *", 8), ("uint32_t", 16), ("void*", 20), ("void*", 28)]
    kernel = {
        "name": "HANGING",
        "type": "dpu",
        "extended-data": {"subtype": "DPU", "functional": "0", "dpu_kernel_id": "0x902"},
        "arguments": [
            {"name": f"at{at}", "type": kind, "offset": hex(at), "address-qualifier": "SCALAR"}
            | ({"address-qualifier": "GLOBAL", "memory-connection": "HOST"} if "*" in kind else {})
            for kind, at in arguments
        ],
        "instances": [{"name": "hanging"}],
    }
    Path("kernel.json").write_text(json.dumps({"ps-kernels": {"kernels": [kernel]}}))
    adding = "--add-kernel=kernel.json", "--add-replace-section=AIE_PARTITION:JSON:partition.json"
    subprocess.run([*tool, *adding, "--output=both.xclbin"], check=True)
    done = emulate("""
        design, states = Design("both.xclbin"), []
        for name in ("MLIR_AIE", "HANGING", "MLIR_AIE"):
            design.kernel = xrt.kernel(design.context, name)
            states.append(design.run(buffer(DATA), buffer(ZEROS)))
        assert states == [COMPLETED, STATES.ERT_CMD_STATE_TIMEOUT, COMPLETED], states
    """)
    assert done.status == 0, done.err


def test_children_threads_and_a_shell(emulate):
    Path("child.py").write_text("from usual import *\nDATA, ZEROS = b'x' * 256, bytes(256)" + COPY)
    script = """
import os, subprocess, threading
def copy():
    target = buffer(ZEROS)
    assert Design().run(source, target) == COMPLETED and read(target) == DATA
assert subprocess.run(f"{sys.executable} child.py", shell=True).returncode == 0
if not (child := os.fork()):
    copy()
    os._exit(0)
thread = threading.Thread(target=copy)
thread.start(), copy(), thread.join()
assert os.waitpid(child, 0)[1] == 0
"""
    passes(emulate(COPY + script), 5)


def test_freed_buffers_make_room_and_come_back_blank(emulate):
    script = """
for _ in range(20):
    bo = xrt.bo(device, 4 << 20, xrt.bo.cacheable, design.kernel.group_id(1))
    assert bytes(bo.map()[:256]) == ZEROS
    bo.write(DATA, 0)
"""
    passes(emulate(COPY + script), 1)


def test_the_elf_flow_with_other_buffers_each_time(emulate, xrt):
    assembling = [xrt / "usr/bin/aiebu-asm", "-t", "aie2txn", "-c", "insts.bin", "-o", "insts.elf"]
    subprocess.run(assembling, check=True)
    done = emulate("""
        design, parent = Design(), buffer(ZEROS + DATA)
        kernel = xrt.ext.kernel(design.context, xrt.module(xrt.elf("insts.elf")), design.name)
        for source in (buffer(DATA), xrt.bo(parent, 256, 256)):
            target = buffer(ZEROS)
            assert kernel(3, 0, 0, source, target).wait() == COMPLETED and read(target) == DATA
    """)
    passes(done, 2)
    assert "1-2 1 ok" in done.err


def test_a_full_elf_loads_its_own_pdi(emulate, xrt):
    binary = delay_line()
    binary.control.insert(0, txn.Other((txn.Opcode.LOAD_PDI | 1 << 16, 0, 0, 0)))
    binary.save(HERE)
    Path("design.pdi").write_bytes(xclbin.decode(binary.files()[0]).pdi)
    kernel = {
        "name": "main",
        "arguments": [{"name": f"arg_{n}", "type": "char *", "offset": hex(8 * n)} for n in (0, 1)],
        "PDIs": [{"id": 1, "PDI_file": "design.pdi"}],
        "instance": [{"id": "sequence", "TXN_ctrl_code_file": "insts.bin"}],
    }
    Path("full.json").write_text(json.dumps({"xrt-kernels": [kernel]}))
    flags = ["-t", "aie2_config", "-j", "full.json", "-o", "full.elf"]
    subprocess.run([xrt / "usr/bin/aiebu-asm", *flags], check=True)
    script = """
        kernel = xrt.ext.kernel(xrt.hw_context(device, xrt.elf("full.elf")), "main:sequence")
        run, out = xrt.run(kernel), buffer(bytes(8))
        for source in (buffer(b"11111111"), buffer(b"22222222")):
            run.set_arg(0, source), run.set_arg(1, out)
            run.start()
            assert run.wait() == COMPLETED
        assert read(out) == b"11111111"
    """
    passes(emulate(script), 2)


def test_run_lists_and_the_programs_own_memory_from_cpp(cli, xrt):
    building = [xrt / "usr/bin/c++", "-std=c++17", HOSTS / "lists.cpp", "-o", "lists"]
    subprocess.run([*building, "-lxrt_coreutil", "-luuid"], check=True)
    done = cli("emulate", "./lists")
    assert (done.status, "4 launches on a virtual npu1, 3 ok, 1 error" in done.err) == (0, True)


def test_xrt_smi_sees_the_device(cli, xrt):
    examining = [xrt / "usr/bin/xrt-smi", "examine", "-f", "JSON", "-o", "seen.json"]
    assert cli("emulate", "--device=npu4", "--", *examining).status == 0
    (seen,) = json.loads(Path("seen.json").read_text())["system"]["host"]["devices"]
    assert seen["name"] == "RyzenAI-npu4"
