"""What a tuned matmul would gain if its operands were stored in another way."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from npubench.matrix.case import Case
from npubench.matrix.keys import KEYS, Keys
from npubench.matrix.spelling import Choice
from npubench.tuning.scoring import Scored, Scorer
from npubench.tuning.space import tunable_keys
from npubench.workloads.operations import operation_of
from npubench.workloads.workload import from_operation

_LAYOUTS = ("a_layout", "b_layout", "c_layout")


class LayoutGain(NamedTuple):
    """Modelled. Tuning for that layout may gain more."""

    layouts: Keys
    gain: float  # as a share of the winner's figure


def layout_gains(winner: Scored, default: Case, scorer: Scorer) -> list[LayoutGain]:
    """Best first. Each layout is tried with the winner's keys and with the compiler's defaults."""
    if "tile" not in tunable_keys(winner.case) or not winner.score[0]:
        return []
    gains = []
    for layouts in _other_layouts(winner.keys):
        cases = [_stored_as(case, winner.keys, layouts) for case in (winner.case, default)]
        if figures := [scored.score[0] for scored in scorer.score(cases) if scored]:
            gains.append(LayoutGain(layouts, 1 - min(figures) / winner.score[0]))
    return sorted(gains, key=lambda found: -found.gain)


def _other_layouts(keys: Keys) -> Iterator[Keys]:
    """One operand at a time, and then all of them tiled."""
    for name in _LAYOUTS:
        kind = KEYS[name].kind
        assert isinstance(kind, Choice)
        yield from ({name: layout} for layout in kind.choices if layout != keys[name])
    if len(all_tiled := {name: "tiled" for name in _LAYOUTS if keys[name] != "tiled"}) > 1:
        yield all_tiled


def _stored_as(case: Case, keys: Keys, layouts: Keys) -> Case:
    stored = {**{name: keys[name] for name in _LAYOUTS}, **layouts}
    workload = from_operation(operation_of({**case.keys, **stored}))
    return replace(case, workload=workload, asked={**case.asked, **stored})
