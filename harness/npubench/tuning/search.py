"""Finds good designs: all of a small space, and a best-first descent through a large one."""

from collections.abc import Callable, Iterable

from npubench.tuning.scoring import Scored, Scorer
from npubench.tuning.space import LAST_MOVE, Point, Space, realise

_ENUMERATED = 600  # points
_EFFORT = 400  # for a descent; see `scoring`
_PATIENCE = 3  # descents in a row that gain less than `_GAIN`
_GAIN = 0.002


def search(
    space: Space, scorer: Scorer, deadline: float, announce: Callable[[str], None]
) -> list[Scored]:
    """Every legal design that it met, best first. The first case is scored whatever the time."""
    scored: dict[Point, Scored] = {}

    def visit(points: Iterable[Point]) -> None:
        points = list(points)
        found = zip(points, scorer.score(map(realise, points)), strict=True)
        scored.update((point, result) for point, result in found if result)
        announce(f"{len(scorer.by_case)} designs")

    scorer.score(space.cases[:1])
    scorer.deadline = deadline
    listed = scorer.score(space.cases)
    scorer.limit_effort()
    if space.size <= _ENUMERATED:
        visit(space.points())
    else:
        budget = scorer.effort + _EFFORT
        starts = zip(space.cases, listed, strict=True)
        visit(space.start(case, (result or case).keys) for case, result in starts)
        if not scored:  # the compiler's own choices are illegal here, but others may not be
            start = space.start(space.cases[0], space.cases[0].keys)
            visit(p for move in space.moves(start.case) for p in space.neighbours(start, move))
        _descend(space, scored, visit, lambda: scorer.effort < budget and scorer.has_time())
        if scored:
            visit(space.neighbours(min(scored, key=lambda p: scored[p].score), LAST_MOVE))
    return sorted(filter(None, scorer.by_case.values()), key=lambda result: result.score)


def _descend(
    space: Space,
    scored: dict[Point, Scored],
    visit: Callable[[Iterable[Point]], None],
    has_budget: Callable[[], bool],
) -> None:
    """From the best design not yet left, takes the best step of each kind in turn."""
    left: set[str] = set()
    fruitless = 0
    while fruitless < _PATIENCE and has_budget():
        fresh = [point for point, result in scored.items() if result.launch_hash not in left]
        if not fresh:
            return
        before = min(result.score[0] for result in scored.values())
        point = min(fresh, key=lambda point: scored[point].score)
        left.add(scored[point].launch_hash)
        for move in space.moves(point.case):
            if has_budget():
                visit(around := space.neighbours(point, move))
                point = min(
                    (p for p in (point, *around) if p in scored), key=lambda p: scored[p].score
                )
        gained = scored[point].score[0] < before * (1 - _GAIN)
        fruitless = 0 if gained else fruitless + 1
