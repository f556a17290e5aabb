"""Cores that run their code inside the event loop. Argument 0 holds 0, 1, 2, ..."""

import numpy as np
import pytest

from npubench.npu import core, locks
from npubench.npu.access import Write
from npubench.npu.switch import Port
from npubench.simulator import diagnosis
from npubench.simulator.errors import DeadlockError, SimulationError, UnboundError
from npubench.simulator.load import running, script
from tests.simulator.handmade import WRITE
from tests.simulator.programmed import (
    FIRST,
    OWN,
    SECOND,
    SOUTH,
    CoreBinary,
    between_locks,
    each_word,
    for_ever,
    give,
    one_core,
    repeated,
    take,
)

pytestmark = pytest.mark.slow  # the interpreter has to be compiled

WORDS = np.arange(64)
ADD_SEVEN = between_locks(each_word("add r0, r0, #7"))
PORT = Port("core", 0)


def launch(machine):
    output = np.zeros(64, np.uint32)
    done = machine.launch([WORDS.astype(np.uint32).view(np.uint8), output.view(np.uint8)])
    return output.tolist(), done


@pytest.mark.parametrize("jitter", [None, 1, 2])
def test_a_core_computes_between_its_locks(jitter):
    binary = one_core(for_ever(ADD_SEVEN)).move()
    assert binary.run(jitter=jitter) == list(WORDS + 7)
    assert (binary.launch.core_check, binary.launch.kernel_cycles) == ("executed", None)


def test_each_bundle_takes_a_cycle_with_data_or_without():
    plain, longer = (
        one_core(for_ever(between_locks(each_word(f"wait {bundles}")))).move().machine()
        for bundles in (1000, 1100)
    )
    latencies = [launch(machine)[1].latency_us for machine in (plain, longer)]
    assert np.diff(latencies) == pytest.approx(64 * 100 * plain.profile.cycle_ns / 1000)
    assert longer.time([256, 256]).latency_us == latencies[1]


def test_registers_carry_over_between_launches():
    running_sum = each_word("add r5, r5, r0\nmov r0, r5")
    machine = one_core(for_ever(between_locks(running_sum))).move().machine()
    outputs = launch(machine)[0] + launch(machine)[0]
    assert outputs == list(np.cumsum([*WORDS, *WORDS]))


def test_a_buffer_that_is_given_back_before_it_is_written_shows():
    work = each_word("add r0, r0, #7")
    early = f"{take(49)}{take(50)}{give(51)}wait 1000\n{work}{give(48)}"
    assert one_core(for_ever(early)).move().run()[48:] == list(WORDS[32:48] + 7)  # a lap late


def test_a_core_that_works_on_after_a_launch_keeps_its_releases():
    """It frees the input's buffer only after the output has gone, between long stretches."""
    work = f"{take(49)}{take(50)}{each_word('add r0, r0, #7')}{give(51)}"
    pause = f"{repeated(900, 'nop', 'pause', 'r11')}{give(60)}{take(60)}"
    idle = repeated(2000, "nop", "idle", "r11")
    machine = one_core(for_ever(f"{work}{pause}{give(48)}{idle}")).move().machine()
    assert launch(machine)[0] == launch(machine)[0] == list(WORDS + 7)


def test_a_core_sees_what_the_control_code_writes():
    """It waits for a lock that the control code sets, and then reads its parameter."""
    parameter = f"{take(52)}movxm p3, #{OWN + 0x800}\nlda r5, [p3, #0]\nwait 7\n"
    work = repeated(4, between_locks(each_word("add r0, r0, r5")), "tiles", "r11")
    binary = one_core(for_ever(parameter + work))
    binary.control += Write(FIRST.address(0x800), 1000), locks.set_lock(FIRST, 4, 1)
    machine = binary.move().machine()
    assert launch(machine)[0] == launch(machine)[0] == list(WORDS + 1000)


def test_a_core_may_poll_its_memory():
    poll = f"movxm p3, #{OWN + 0x800}\npoll: lda r5, [p3, #0]\nwait 7\njz r5, #poll\nwait 5\n"
    binary = one_core(poll + for_ever(between_locks(each_word("add r0, r0, r5"))))
    binary.control.append(Write(FIRST.address(0x800), 5))
    assert binary.move().run() == list(WORDS + 5)


def two_cores(first, second):
    binary = CoreBinary()
    binary.feed(FIRST)
    binary.drain(SECOND)
    binary.program(FIRST, for_ever(first))
    binary.program(SECOND, for_ever(second))
    return binary.move()


def sharing_memory(last_release=2):
    """The first core's buffer OUT and locks 2 and 3 are the second's input."""
    work = each_word("add r0, r0, r0", source=SOUTH + CoreBinary.OUT)
    binary = two_cores(ADD_SEVEN, f"{take(3)}{take(50)}{work}{give(last_release)}{give(51)}")
    binary.static.append(locks.set_lock(FIRST, 2, 1))
    return binary


def test_neighbours_share_memory_and_locks():
    binary = sharing_memory()
    assert binary.run() == list(2 * (WORDS + 7))
    assert binary.launch.warnings == ()  # the output's token proves the input through both cores


def test_a_deadlock_is_followed_through_the_cores():
    with pytest.raises(DeadlockError) as error:
        sharing_memory(last_release=9).run()
    chain = r"core of tile \(0,3\), at 0x\w+, waits for lock 3 of tile \(0,2\).*; the core of "
    error.match(chain + r"tile \(0,2\), at 0x\w+, waits for lock 2 of tile \(0,2\)")


def cascaded(to_east):
    """It runs from north to south, so here the upper core has the input."""
    pointers = f"movxm p0, #{OWN + CoreBinary.IN}\nmovxm p1, #{OWN + CoreBinary.OUT}\n"
    enabling = f"mova r1, #1\nmovx crMCDEn, r1\nmovx crSCDEn, r1\n{pointers}"
    send = "vlda wl0, [p0, #0]\nvlda wh0, [p0, #32]\nwait 7\nvmov MCD, x0\n"
    receive = "vmov x0, SCD\nwait 7\nvst wl0, [p1, #0]\nvst wh0, [p1, #32]\n"
    binary = CoreBinary()
    binary.feed(SECOND)
    binary.drain(FIRST)
    binary.program(SECOND, enabling + for_ever(take(49) + send + give(48)))
    binary.program(FIRST, enabling + for_ever(take(50) + receive + give(51)))
    binary.static.append(Write(SECOND.address(core.CASCADE_OFFSET), 2 * to_east))
    return binary.move()


def test_a_cascade_carries_vectors_to_the_next_core():
    binary = cascaded(to_east=False)
    assert binary.run() == list(WORDS)
    assert binary.launch.stalls[FIRST].streams > 0 == binary.launch.stalls[SECOND].streams
    with pytest.raises(SimulationError, match=r"tile \(0,2\): at 0x\w+, .* no core is connected"):
        cascaded(to_east=True).run()


def through_ports(words_in):
    binary = CoreBinary()
    binary.feed(FIRST, PORT)
    binary.drain(FIRST, PORT)
    binary.program(FIRST, for_ever("mov r0, SS\nwait 7\nadd r0, r0, #3\nmov ms, r0"))
    binary.send(words_in)
    binary.receive(64)
    binary.wait(WRITE)
    return binary


def test_a_core_reads_and_writes_its_stream_ports():
    machine = through_ports(64).machine()
    assert launch(machine)[0] == launch(machine)[0] == list(WORDS + 3)
    with pytest.raises(DeadlockError, match=r"waits for data in the stream into the core of tile"):
        through_ports(60).run()


@pytest.mark.parametrize(
    ("code", "word"),
    [
        ("mov r0, CORE_ID\nwait 2\nmov ms, r0", 1 << 16 | 2),
        ("mova r0, #5\nwait 2\nmov.ph ms, r0, #3", 1 << 31 | 1 << 21 | 2 << 16 | 3 << 12 | 5),
    ],
)
def test_a_core_of_npu1s_first_usable_column_says_that_it_is_in_column_1(code, word):
    binary = CoreBinary()
    binary.drain(FIRST, PORT)
    binary.program(FIRST, for_ever(code))
    binary.receive(64)
    binary.wait(WRITE)
    assert launch(binary.machine())[0] == [word] * 64


def test_an_unawaited_output_is_an_error_however_fast_the_core():
    binary = one_core(for_ever(ADD_SEVEN))
    binary.send(64, token=True)
    binary.receive(64)
    with pytest.raises(SimulationError, match="may end before this output is written"):
        binary.run()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (f"movxm p0, #{OWN + 0x1010}\nvlda wl0, [p0, #0]", "0x71010, which is not a multiple"),
        (f"movxm p0, #{SOUTH + 0x40}\nst r0, [p0, #0]", "0x40040, which is in no memory"),
        (
            f"movxm sp, #{OWN + 0xF00}\nwait 2\npaddb [sp], #288\nwait 2\nst r0, [sp, #-4]",
            "0x7101c, where the stack has grown into a buffer",
        ),
        ("acq #17, r20", "lock id 17, which belongs to no core"),
        ("spin: j #spin\nwait 5", "has run away"),
    ],
)
def test_a_fault_names_the_tile_and_the_address(work, message, monkeypatch):
    monkeypatch.setattr(running, "RUNAWAY_BUNDLES", 1 << 16)
    with pytest.raises(SimulationError, match=rf"^tile \(0,2\): at 0x\w+, .*{message}"):
        one_core(for_ever(between_locks(work))).move().run()


def test_a_core_that_only_juggles_its_locks_has_run_away(monkeypatch):
    monkeypatch.setattr(script, "_WORK_ALWAYS_ALLOWED", 1 << 20)
    monkeypatch.setattr(diagnosis, "_CIRCLING_WORK", 1 << 19)
    with pytest.raises(SimulationError, match=r"core of tile \(0,2\), at 0x\w+, has run away"):
        one_core(for_ever(give(55) + take(55))).move().run()


def ending_after(tiles):
    start = "mova r20, #-1\nmova r21, #1\n"
    return one_core(f"{start}{repeated(tiles, ADD_SEVEN, 'tiles', 'r11')}done\nwait 8").move()


def test_a_program_for_one_launch_is_loaded_again():
    machine = ending_after(4).machine()
    for _ in range(2):
        output, done = launch(machine)
        assert (output, done.needs_reload) == (list(WORDS + 7), True)
    with pytest.raises(DeadlockError, match=r"core of tile \(0,2\), at 0x\w+, has ended"):
        ending_after(3).run()


def test_code_that_cannot_be_run_is_refused_by_name():
    binary = one_core(for_ever(between_locks("vmac cm0, cm0, x0, qx0, r0"))).move()
    with pytest.raises(UnboundError, match=r"tile \(0,2\): at 0x\w+, `vmac cm0, cm0, x0, qx0"):
        binary.run()
