"""What `explain` prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import unified_diff
from itertools import groupby

from npubench.backends.interface import driver_limit_note
from npubench.compiler.lowering import Stages
from npubench.compiler.program import Loop, Node, Program
from npubench.compiler.schedule import Queue, Schedule
from npubench.explanation.bottleneck import SECTIONS
from npubench.explanation.explain import IN_FULL, Explained
from npubench.matrix.keys import VARIANT_KEYS, as_text, cells
from npubench.npu.device import Tile
from npubench.npu.kernels import arithmetic_note
from npubench.simulator.machine import Launch, Stalls
from npubench.toolchains.building import Built, Refused


def explanation_lines(results: Sequence[Explained | Refused]) -> Iterator[str]:
    if len(results) > IN_FULL:
        yield from _summaries(results)
        yield ""
        yield "Name one case with --case to see its passes, or two to see their difference."
        return
    for result in results:
        yield from _bounds_table(result) if isinstance(result, Explained) else _summaries([result])
        yield ""
    yield "Share: the time spent waiting for it. Busy: the time that its busiest unit works."
    timed = [result.built for result in results if isinstance(result, Explained)]
    if len(timed) == 2:
        yield ""
        yield from _difference(*timed)
    elif timed:
        yield from _passes(timed[0])


def _summaries(results: Sequence[Explained | Refused]) -> Iterator[str]:
    builds = [result.built if isinstance(result, Explained) else result for result in results]
    values = defaultdict(set)
    for build in builds:
        for name in VARIANT_KEYS:
            values[build.case.title, name].add(build.case.keys.get(name))
    for build, result in zip(builds, results, strict=True):
        case = build.case
        varied = {k: v for k, v in cells(case.keys).items() if len(values[case.title, k]) > 1}
        yield case.id_and_build
        if varied:
            yield "  " + " ".join(f"{key}={as_text(value)}" for key, value in varied.items())
        if isinstance(result, Refused):
            yield f"  {result.status}: {result.detail}"
        else:
            bounds = result.bottleneck
            shares = ", ".join(f"{name} {share:.0%}" for name, share in bounds.all_shares.items())
            latency = bounds.launch.latency_us
            note = arithmetic_note(result.built.keys.get("kernel"))
            yield f"  modelled {latency:,.1f} us{note}, bound by {bounds.bound}: {shares}"
            yield from _past_the_limit(latency)


def _past_the_limit(latency_us: float) -> Iterator[str]:
    if note := driver_limit_note(latency_us):
        yield f"  It cannot finish on an NPU: {note}."


def _bounds_table(result: Explained) -> Iterator[str]:
    bounds, counts, case = result.bottleneck, result.built.counts, result.built.case
    latency = bounds.launch.latency_us
    title = case.title + arithmetic_note(result.built.keys.get("kernel"))
    yield f"{title} on {result.built.keys['device']} ({case.id_and_build})"
    yield (
        f"Modelled latency {latency:,.1f} us (profile {result.profile.name}), bound by "
        f"{bounds.bound}. {counts.instructions:,} instructions, {counts.control_words:,} words."
    )
    yield from _past_the_limit(latency)
    yield f"  {'':14}{'share':>7}{'us':>12}{'busy':>7}"
    for name in SECTIONS:
        share = bounds.shares[name]
        yield f"  {name:14}{share:7.0%}{share * latency:12,.1f}{bounds.busy[name]:7.0%}"
    yield f"  {'dispatch':14}{bounds.dispatch:7.0%}{bounds.dispatch * latency:12,.1f}"
    if bounds.launch.core_check:
        yield from _cores_table(bounds.launch)


def _cores_table(launch: Launch) -> Iterator[str]:
    """Neighbours in the list whose figures print alike share a line."""
    cycles = launch.kernel_cycles
    kernel = f", and a kernel takes {cycles:,} cycles" if cycles else ""
    yield ""
    yield f"The cores' work is {launch.core_check}{kernel}. In us, each works and is stalled by:"
    yield from (f"  {note}" for note in launch.notes)
    yield f"  {'core':16}" + "".join(f"{name:>10}" for name in ("works", *Stalls._fields))

    def figures(tile: Tile) -> str:
        stalls = launch.stalls[tile]
        works = max(launch.busy_ns.get(tile, 0) - stalls.banks, 0)
        return "".join(f"{ns / 1000:10,.1f}" for ns in (works, *stalls))

    for line, alike in groupby(sorted(launch.stalls), figures):
        first, *others = (f"({tile.col},{tile.row})" for tile in alike)
        yield f"  {f'{first} to {others[-1]}' if others else first:16}{line}"


def _passes(built: Built) -> Iterator[str]:
    """The program, and then the schedule, after each pass."""
    before = None
    for name, form in built.artifact.stages:
        lines = _first_column(form)
        if before is None:
            yield ""
            yield "Patterns are [offsets] [sizes] [strides], in elements. Column 0 is shown; the"
            yield "other columns and rows differ in their offsets."
        yield ""
        yield f"After {name}: unchanged" if lines == before else f"After {name}:"
        if lines != before:
            yield from (f"  {line}" for line in lines)
        before = lines


def _difference(first: Built, second: Built) -> Iterator[str]:
    keys = cells(first.keys), cells(second.keys)
    for name in (name for name in VARIANT_KEYS if keys[0].get(name) != keys[1].get(name)):
        yield f"{name}: {' -> '.join(as_text(side.get(name, '-')) for side in keys)}"
    if first.artifact.binary_hash == second.artifact.binary_hash:
        yield "They compile to the same bytes."
    elif first.artifact.stages and second.artifact.stages:
        old, new = (_final_lines(built.artifact.stages) for built in (first, second))
        if old == new:
            yield "Their programs and queues agree in column 0; `npubench inspect` diffs the bytes."
        names = first.case.case_id, second.case.case_id
        yield from unified_diff(old, new, *names, lineterm="", n=1)


def _final_lines(stages: Stages) -> list[str]:
    last_of_each_form = {type(form): form for _, form in stages}
    return [line for form in last_of_each_form.values() for line in _first_column(form)]


def _queue_line(queue: Queue) -> str:
    bds = sum(len(task.descriptors) for task in queue.tasks)
    tokens = sum(task.token for task in queue.tasks)
    return (
        f"{queue.connection} queue: BDs {bds}, pushes {len(queue.tasks)}, tokens {tokens}, "
        f"unfinished at most {queue.window}, slots {queue.bds[0]} to {queue.bds[-1]}"
    )


def _first_column(form: Program | Schedule) -> list[str]:
    if isinstance(form, Schedule):
        return [_queue_line(queue) for queue in form.queues if queue.channel.tile.col == 0]
    shown = {name: c for name, c in form.connections.items() if c.source.tiles[0].col == 0}

    def pruned(nodes: Sequence[Node]) -> tuple[Node, ...]:
        inner = (n._replace(body=pruned(n.body)) if isinstance(n, Loop) else n for n in nodes)
        return tuple(n for n in inner if (n.body if isinstance(n, Loop) else n.connection in shown))

    return str(replace(form, connections=shown, body=pruned(form.body))).splitlines()
