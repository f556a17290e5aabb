"""Parts of a plan: what `--filter`, `--shard` and `--resume` leave to do."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from npubench.errors import InputError
from npubench.matrix.cost import simulated_seconds
from npubench.matrix.filtering import Test
from npubench.matrix.plan import Group


def only(groups: Sequence[Group], wanted: Test) -> list[Group]:
    """A group keeps its swept keys, so that its default variant stays the same."""
    kept = (replace(group, cases=list(filter(wanted, group.cases))) for group in groups)
    return [group for group in kept if group.cases]


@dataclass(frozen=True)
class Shard:
    index: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        numbers = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
            raise InputError(f"--shard '{text}': write I/N with I from 1 to N, such as 1/4")
        return cls(int(numbers[1]), int(numbers[2]))

    def of(self, groups: Sequence[Group]) -> list[Group]:
        """Deals whole workloads, longest first, each to the shard that has least to do.

        Nothing here depends on the machine or on the order in the file, so all runners agree.
        """
        milliseconds: dict[str, int] = defaultdict(int)
        for group in groups:
            milliseconds[group.cases[0].title] += round(1000 * simulated_seconds(group))
        loads, mine = [0] * min(self.count, len(milliseconds)), set()
        for title in sorted(milliseconds, key=lambda title: (-milliseconds[title], title)):
            lightest = loads.index(min(loads))
            loads[lightest] += milliseconds[title]
            if lightest + 1 == self.index:
                mine.add(title)
        return [group for group in groups if group.cases[0].title in mine]
