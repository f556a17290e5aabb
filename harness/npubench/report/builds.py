"""Several builds of iree-amd-aie, case by case against the first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npubench.analysis.ranking import Record, is_tie
from npubench.matrix.keys import IREE_AMD_AIE
from npubench.status import Status
from npubench.text import counted


@dataclass(frozen=True)
class BuildPair:
    """One case that two builds have both compiled."""

    base: Record
    other: Record

    @property
    def words_ratio(self) -> float:
        return float(self.other["control_words"] / self.base["control_words"])

    @property
    def latency_ratio(self) -> str:
        """A modelled latency is never set against a measured one."""
        timed = self.base["status"] == self.other["status"] == Status.OK
        if not timed or self.base["latency_source"] != self.other["latency_source"]:
            return "-"
        ratio = f"{self.other['latency_us'] / self.base['latency_us']:.2f}"
        return f"tie {ratio}" if is_tie(self.other, self.base) else ratio


def pairs_by_build(rows: Sequence[Record]) -> Iterator[list[BuildPair]]:
    """For each build after the first that has a case in common with it."""
    builds: dict[str, dict[str, Record]] = {}
    for row in rows:
        if row["toolchain"] == IREE_AMD_AIE:
            compiled = builds.setdefault(row["compiler"], {})
            if row["control_words"] is not None:
                compiled[row["case_id"]] = row
    base, *others = builds.values() or [{}]
    for other in others:
        if pairs := [BuildPair(row, other[case]) for case, row in base.items() if case in other]:
            yield pairs


def verdict(pairs: Sequence[BuildPair]) -> str:
    """Which has the smaller control code."""
    tally = Counter(
        (pair.other if pair.words_ratio < 1 else pair.base)["compiler"]
        for pair in pairs
        if pair.words_ratio != 1
    )
    if not tally:
        return "The control code has the same size in both."
    return " ".join(
        f"{label} has the smaller control code in {count} of {counted(len(pairs), 'case')}."
        for label, count in tally.most_common()
    )
