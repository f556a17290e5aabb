"""Which cases add up to a model, and how often each counts.

A matrix that uses the key `count` is one model. Otherwise each MLIR file with more than one
operation is a model of its own.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npubench.matrix.case import Case, ModelPart
from npubench.matrix.subjects import Subject


@dataclass(frozen=True)
class Entry:
    """A case, and the `[[workload]]` and subject that gave it."""

    case: Case
    table_number: int
    subject: Subject

    @property
    def file(self) -> tuple[str, str]:
        asked = self.case.asked
        return str(asked.get("mlir", "")), str(asked.get("function", ""))

    @property
    def slot(self) -> Hashable:
        """Equal for the cases that are other ways to do the same piece of work."""
        work = (self.case.asked.get(key) for key in ("op", "shape", "pattern"))
        return self.table_number, self.file, self.subject.number, *work


def assemble(entries: Sequence[Entry], origin: str) -> tuple[list[Case], int]:
    """Each case once, and how many came up again without counting for anything."""
    if any("count" in entry.case.asked for entry in entries):
        return _one_model(entries, Path(origin).name)
    cases = _models_of_files(entries)
    return cases, len(entries) - len(cases)


def _one_model(entries: Sequence[Entry], name: str) -> tuple[list[Case], int]:
    firsts: dict[str, Entry] = {}
    joined: dict[Hashable, Hashable] = {}  # a slot, and the first that has a case of it
    for entry in entries:
        first = firsts.setdefault(entry.case.case_id, entry)
        if first.slot != entry.slot:
            joined[entry.slot] = joined.get(first.slot, first.slot)
    counts: Counter[Hashable] = Counter()
    for slot, count in {entry.slot: entry.case.count for entry in entries}.items():
        counts[joined.get(slot, slot)] += count
    numbers = {slot: number for number, slot in enumerate(counts, 1)}
    refused = {e.file: e.subject.model.refused for e in entries if e.subject.model}
    total = len(numbers) + sum(refused.values())
    cases = []
    for entry in firsts.values():
        slot = joined.get(entry.slot, entry.slot)
        part = ModelPart(name, numbers[slot], total)
        cases.append(replace(entry.case, count=counts[slot], part=part))
    return cases, len(entries) - len({(entry.slot, entry.case.case_id) for entry in entries})


def _models_of_files(entries: Sequence[Entry]) -> list[Case]:
    names = Counter(Path(path).name for path in {entry.file[0] for entry in entries})
    cases: dict[str, Case] = {}
    for entry in entries:
        case, model, (path, function) = entry.case, entry.subject.model, entry.file
        name = Path(path).name if names[Path(path).name] == 1 else path
        name += f" @{function.removeprefix('@')}" if function else ""
        if model and (total := len(model.occurrences) + model.refused) * case.count > 1:
            case = replace(case, part=ModelPart(name, entry.subject.number, total))
        first = cases.setdefault(case.case_id, case)
        if (first.part, first.left_out) != (case.part, case.left_out) and "mlir" in case.asked:
            # Two files share a workload, and each needs a row for what it counts and leaves out.
            own = f"{case.asked['name']} {name}" if "name" in case.asked else name
            case = replace(case, asked={**case.asked, "name": own})
            cases.setdefault(case.case_id, case)
    return list(cases.values())
