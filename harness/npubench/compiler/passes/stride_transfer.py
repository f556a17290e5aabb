"""`stride_transfer`: moves strided access from the L3 end of a connection to its L2 end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npubench.compiler.descriptors import fits
from npubench.compiler.pattern import Dims, Pattern, fold, separate
from npubench.compiler.program import EndRole, Program, Transfer, map_patterns, walk
from npubench.npu.device import Kind
from npubench.workloads.places import may_overlap

_CommonAxis = tuple[int, int, int]  # size, stride in L3, stride in L2


def transfer_strides(program: Program) -> Program:
    users: dict[str, list[Transfer]] = {}
    for transfer, _ in walk(program.body):
        users.setdefault(transfer.connection, []).append(transfer)
    connections = dict(program.connections)
    rewritten: dict[Transfer, Pattern] = {}
    for name, transfers in users.items():
        writes = transfers[0].role == "target"
        l2_role: EndRole = "source" if writes else "target"
        lap, buffer = connections[name].end(l2_role).lap, program.buffer(name, l2_role)
        # The order of a chain, of a join and of a padded read is fixed.
        if len(lap) > 1 or buffer.parts > 1 or connections[name].source.zeros:
            continue
        moved = move_strides([t.pattern for t in transfers], lap[0], writes, buffer.element_bytes)
        if moved:
            rewritten.update(zip(transfers, moved[0], strict=True))
            connections[name] = connections[name].with_lap(l2_role, (moved[1],))
    body = map_patterns(program.body, lambda t: rewritten.get(t, t.pattern))
    count = len({transfer.connection for transfer in rewritten})
    return replace(program, connections=connections, body=body).counting("stride_transfer", count)


def move_strides(
    users: Sequence[Pattern], l2: Pattern, writes: bool, element_bytes: int
) -> tuple[list[Pattern], Pattern] | None:
    """New L3 patterns with longer runs, and the one L2 pattern that suits them all."""
    choices = [dict(_reorderings(user, l2, writes)) for user in users]
    for new_l2 in choices[0]:
        if all(new_l2 in choice for choice in choices) and fits(new_l2, element_bytes, Kind.MEM):
            new_users = [choice[new_l2] for choice in choices]
            if all(fits(user, element_bytes, Kind.SHIM) for user in new_users):
                return new_users, new_l2
    return None


def _reorderings(user: Pattern, l2: Pattern, writes: bool) -> Iterator[tuple[Pattern, Pattern]]:
    """(L2, L3) pairs that lengthen the run, the longest first. Nothing crosses between fills."""
    separated = separate(fold(user.dims), l2.length)
    if separated is None:
        return
    fills, in_fill = separated
    axes = _common_axes(in_fill, fold(l2.dims))
    # Reordering a write that overlaps itself would change the last writer.
    if not axes or (writes and may_overlap(in_fill)):
        return
    run = [len(axes) - 1]
    while True:
        size, stride, _ = axes[run[0]]
        following = [i for i, axis in enumerate(axes) if i not in run and axis[1] == size * stride]
        if not following:
            break
        run.insert(0, following[-1])
    for start in range(len(run) - 1):
        order = [*(i for i in range(len(axes)) if i not in run[start:]), *run[start:]]
        if order != sorted(order):
            in_l2 = fold((axes[i][0], axes[i][2]) for i in order)
            in_l3 = fold((*fills, *(axes[i][:2] for i in order)))
            yield Pattern(l2.base, in_l2), Pattern(user.base, in_l3)


def _common_axes(l3: Dims, l2: Dims) -> list[_CommonAxis] | None:
    """Both ends cut at the same places, if their sizes allow it."""
    axes: list[_CommonAxis] = []
    while l3 and l2:
        size = min(l3[-1][0], l2[-1][0])
        in_l3, in_l2 = separate(l3, size), separate(l2, size)
        if in_l3 is None or in_l2 is None:
            return None
        axes.insert(0, (size, l3[-1][1], l2[-1][1]))
        l3, l2 = in_l3[0], in_l2[0]
    return axes
