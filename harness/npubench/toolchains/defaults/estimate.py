"""A matmul's latency under many plans, from the work that each gives to each resource.

It prices that work as the simulator does, under the default strategies, and adds the start and the
end of the pipeline. It only chooses a design: no latency that is reported comes from it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npubench.compiler.descriptors import LIMITS
from npubench.npu.channels import QUEUE_DEPTH
from npubench.npu.device import DEVICES, L1_BANK_BYTES, WORD, Kind
from npubench.npu.kernels import Kernel
from npubench.simulator.profile import Dram, Profile
from npubench.simulator.timing.prices import Traffic, prices_of
from npubench.toolchains.defaults.candidates import Numbers, Plans
from npubench.workloads.operations import Matmul

_SHIM = LIMITS[Kind.SHIM]
_BD_WORDS = 8
_NORM = 12  # resources that are nearly as busy as the busiest delay it a little
# Bank conflicts, as the simulator finds them in our kernels: the bytes that arrive in a core for
# each cycle that it loses, and the slowdown where C leaves A and B only one bank.
_BYTES_A_CONFLICT, _IN_ONE_BANK = 32, 1.25

_Loop = tuple[Numbers, Numbers]  # trips, and the stride in words


class _Stream(NamedTuple):
    """One operand on one of its shim channels. Times are in ns, for the whole launch."""

    lines: Numbers  # channels that carry the operand
    fills: Numbers
    tasks: Numbers
    alone: Numbers
    on_port: Numbers
    in_dram: Numbers
    in_pages: Numbers


def estimate_us(
    plans: Plans, matmul: Matmul, layouts: Sequence[str | None], kernel: Kernel, profile: Profile
) -> Numbers:
    a, b, c = streams = [_stream(plans, matmul, i, layouts[i], profile) for i in range(3)]
    core, dma, firmware = profile.core, profile.dma, profile.firmware
    trips = plans.blocks(matmul)[2] * plans.fill
    tile_c = plans.m * plans.n * matmul.out_dtype.bytes
    trip = _trip_cycles(plans, matmul, kernel, profile) * profile.cycle_ns
    output = trips * trip + tile_c / core.zeroed_bytes_per_cycle * profile.cycle_ns
    drain = tile_c / dma.stream_bytes_per_cycle * profile.cycle_ns

    reading = _reading(a, b, 1, 1)
    writing = np.maximum(c.alone, c.lines * np.maximum(c.in_dram, c.in_pages))
    # With one buffer of C, the cores and the shim both wait while a tile moves to L2.
    stalls = (plans.depth_c == 1) * (c.fills - 1) * drain
    first_fill, last_output = _reading(a, b, a.fills, b.fills), drain + writing / c.fills
    after_last_fill = np.where(
        (plans.rounds_m > 1) & (plans.rounds_n > 1), plans.rounds_n * output, plans.fill * trip
    )

    task = _BD_WORDS * firmware.block_word_ns + firmware.patch_ns + firmware.push_ns
    first_tasks = task * (a.lines + b.lines / 2)  # B's columns start one by one, and C's later
    last_wait = firmware.wait_ns + c.lines * firmware.token_ns
    control = sum(
        each.lines * each.tasks * task
        + np.ceil(np.maximum(each.tasks - QUEUE_DEPTH, 0) / (QUEUE_DEPTH - 1))
        * (firmware.wait_ns + each.lines * firmware.token_ns)
        for each in streams
    )
    in_dram = sum(each.lines * each.in_dram for each in streams) / profile.dram.duplex
    busiest = _soft_maximum(
        c.fills * output + stalls - after_last_fill,
        reading - first_fill,
        writing * (1 - 1 / c.fills) + stalls + output - after_last_fill,
        in_dram - first_fill - last_output,
        sum(each.lines * each.in_pages for each in streams) - first_fill - last_output,
        control - first_tasks - first_fill,
    )
    ends = first_tasks + first_fill + after_last_fill + last_output + last_wait
    latency_us: Numbers = firmware.dispatch_us + (ends + busiest) / 1000
    return latency_us


def shim_tasks(
    plans: Plans, matmul: Matmul, layouts: Sequence[str | None], profile: Profile
) -> Numbers:
    streams = (_stream(plans, matmul, i, layouts[i], profile) for i in range(3))
    return np.asarray(sum(each.lines * each.tasks for each in streams))


def rough_us(plans: Plans, matmul: Matmul, kernel: Kernel, profile: Profile) -> Numbers:
    """From arithmetic and bytes alone, to find the plans that are worth an estimate."""
    (m, n, k), batch = plans.padded(matmul), matmul.batch or 1
    rows, columns = plans.rows * plans.m, plans.columns * plans.n
    size, out_size = matmul.dtype.bytes, matmul.out_dtype.bytes
    trips = batch / plans.groups * m / rows * n / columns * k / plans.k
    arithmetic = trips * _trip_cycles(plans, matmul, kernel, profile) * profile.cycle_ns
    read = batch * m * n * k * size * (1 / (rows * plans.rounds_m) + 1 / (columns * plans.rounds_n))
    ends = plans.groups * (
        (rows + columns) * plans.k * plans.fill * size + rows * columns * out_size
    )
    gbps = np.minimum(
        profile.dram.one_way_gbps, plans.groups * plans.columns * profile.shim.port_gbps
    )
    busy_ns = np.maximum(arithmetic, np.maximum(read, batch * m * n * out_size) / gbps)
    return np.asarray((busy_ns + ends / gbps) / 1000)


def _trip_cycles(plans: Plans, matmul: Matmul, kernel: Kernel, profile: Profile) -> Numbers:
    core, dma, elements = profile.core, profile.dma, plans.m * plans.n
    output = elements * matmul.out_dtype.bytes
    rate = core.rate(kernel, matmul.dtype)
    assert rate, "the shipped profiles give the scalar loop's rate for every type"
    is_cramped = DEVICES[profile.device].l1_bytes - plans.depth_c * output <= L1_BANK_BYTES
    call = core.call_cycles + output * core.accumulating_cycles_per_byte(kernel)
    call += elements * plans.k / rate * np.where(is_cramped, _IN_ONE_BANK, 1)
    call += (plans.m + plans.n) * plans.k * matmul.dtype.bytes / _BYTES_A_CONFLICT
    feed = np.maximum(plans.m, plans.n) * plans.k * matmul.dtype.bytes / dma.stream_bytes_per_cycle
    cycles: Numbers = np.maximum(core.trip_cycles + call, feed + dma.bd_cycles)
    return cycles


def _soft_maximum(*times: Numbers) -> Numbers:
    norm: Numbers = (np.maximum(times, 0) ** _NORM).sum(axis=0) ** (1 / _NORM)
    return norm


def _reading(a: _Stream, b: _Stream, parts_a: Numbers | int, parts_b: Numbers | int) -> Numbers:
    """To read one of so many parts of each input."""
    bounds = (
        *(a.alone / parts_a, b.alone / parts_b, a.on_port / parts_a + b.on_port / parts_b),
        a.lines * a.in_dram / parts_a + b.lines * b.in_dram / parts_b,
        a.lines * a.in_pages / parts_a + b.lines * b.in_pages / parts_b,
    )
    slowest: Numbers = np.maximum.reduce(bounds)
    return slowest


def _stream(
    plans: Plans, matmul: Matmul, operand: int, layout: str | None, profile: Profile
) -> _Stream:
    loops, fills, apart = _loops(plans, matmul, operand, layout == "tiled")
    words = np.prod([trips for trips, _ in loops], axis=0)
    run, pitch, pages, tasks = _walk(loops, profile)
    in_group = plans.columns if operand else plans.rows
    crowding = _crowding(run * WORD, pitch * WORD, apart * WORD, in_group, profile.dram)
    prices = prices_of(Traffic(np.ones_like(run), 1 / run, pages, crowding), profile)
    alone, *shared = (words * price for price in prices)
    alone += fills * profile.dma.memory_tile_bd_cycles * profile.cycle_ns
    return _Stream(plans.groups * in_group, fills, tasks, alone, *shared)


def _crowding(run: Numbers, pitch: Numbers, apart: Numbers, lines: Numbers, dram: Dram) -> Numbers:
    """The share of the busiest of DRAM's channels, for lines that start so many bytes apart."""
    period, unit = np.gcd(pitch.astype(np.int64), dram.aliasing_pitch_bytes), dram.interleave_bytes
    apart = apart % period
    distinct = np.minimum(lines, period // np.gcd(apart.astype(np.int64), period))
    side_by_side = np.ceil(((distinct - 1) * apart + run) / unit)
    reached = np.minimum(np.minimum(side_by_side, distinct * np.ceil(run / unit)), period / unit)
    return np.asarray((pitch > 0) * period / dram.aliasing_pitch_bytes / reached)


def _loops(
    plans: Plans, matmul: Matmul, operand: int, tiled: bool
) -> tuple[list[_Loop], Numbers, Numbers]:
    """What one shim channel visits, from the innermost loop out.

    Also gives how many fills that is, and the words from its start to that of the next channel.
    """
    transposed = matmul.a_transposed, matmul.b_transposed, False
    axes = (("m", "k"), ("k", "n"), ("m", "n"))[operand]
    down, across = axes[::-1] if transposed[operand] else axes
    size = (matmul.out_dtype if operand == 2 else matmul.dtype).bytes / WORD
    tile = {"m": plans.m, "n": plans.n, "k": plans.k}
    whole = dict(zip("mnk", plans.padded(matmul), strict=True))
    one = np.ones_like(plans.k)
    width, pitch = tile[across] * size, whole[across] * size
    step = {"m": 0 * one, "n": 0 * one, "k": 0 * one, down: tile[down] * pitch}
    step[across] = width * tile[down] if tiled else width

    blocks_m, blocks_n, fills_k = plans.blocks(matmul)
    kept = (plans.rounds_n > 1, plans.rounds_m > 1, False)[operand]
    inner_axis = "m" if operand == 2 else "k"
    tiles = plans.rows if operand == 2 else np.where(kept, fills_k, 1) * plans.fill
    rows, neighbours = (tile[down], width if tiled else pitch), (tiles, step[inner_axis])
    in_fill = [neighbours, rows] if across == inner_axis and not tiled else [rows, neighbours]
    along_m = blocks_m, plans.rounds_m * plans.rows * step["m"]
    along_n = blocks_n, plans.rounds_n * plans.columns * step["n"]
    is_m_inside = blocks_m > blocks_n
    outside = [
        (one if operand == 2 else np.where(kept, 1, fills_k), plans.fill * step["k"]),
        (np.where(kept & (operand == 0), 1, plans.rounds_n), plans.columns * step["n"]),
        (np.where(kept & (operand == 1), 1, plans.rounds_m), plans.rows * step["m"]),
        tuple(np.where(is_m_inside, along_m, along_n)),
        tuple(np.where(is_m_inside, along_n, along_m)),
        (np.ceil((matmul.batch or 1) / plans.groups), whole[down] * pitch),
    ]
    fills = np.prod([trips for trips, _ in outside], axis=0)
    if operand == 1:  # a fill that is kept holds every round
        fills /= np.where(kept, plans.rounds_n, 1)
    return [(width, one), *in_fill, *outside], fills, step["n" if operand else "m"]


def _walk(loops: Sequence[_Loop], profile: Profile) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Takes the loops into one BD as subsumption does.

    Gives the run and the pitch in words, the fresh pages for a word, and the tasks.
    """
    page = profile.dram.page_bytes / WORD
    run = size = words = end = span = loops[0][0]  # `size` and `end` of the outermost dimension
    pitch, dimensions = np.zeros_like(run), np.ones_like(run)
    tasks = stretches = touched = fresh = np.ones_like(run)
    is_open = np.ones(run.shape, bool)  # no loop is left outside the BD, and none repeats it
    for trips, stride in loops[1:]:
        counts = trips > 1
        folds = is_open & (stride == end)
        needed = dimensions + 1 + ((size > _SHIM.size) & (dimensions > 1))
        adds = is_open & ~folds & (stride > 0) & (stride <= _SHIM.stride)
        adds &= needed <= _SHIM.dimensions + 1
        repeats = (stride == 0) & (tasks == 1)
        inside = counts & (folds | adds)
        tasks = np.where(inside | repeats, tasks, tasks * trips)
        size = np.where(inside, np.where(folds, size * trips, trips), size)
        dimensions = np.where(inside & adds, needed, dimensions)
        pitch = np.where(inside & adds & (pitch == 0), stride, pitch)
        run = np.where(inside & (pitch == 0), size, run)
        end = np.where(inside, trips * stride, end)
        is_open = is_open & (inside | ~counts)

        taken = np.where(inside, trips, 1)
        is_near = stride <= np.maximum(span, page)
        span = span + is_near * (taken - 1) * stride
        stretches = np.where(is_near, stretches, stretches * taken)
        is_remembered = touched <= profile.dram.remembered_pages
        touched = stretches * np.maximum(1, span / page)
        fresh = np.where(is_remembered, touched, fresh * taken)
        words = words * taken
    iterating = np.where(dimensions > _SHIM.dimensions, np.ceil(size / _SHIM.iterations), 1)
    return run, pitch, fresh / words, tasks * iterating
