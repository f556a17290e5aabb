"""Compiles cases. A case that cannot be compiled has its outcome at once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from npubench.backends.interface import Outcome
from npubench.cases.case import Case
from npubench.cases.keys import Keys
from npubench.compiler.errors import IllegalError
from npubench.npu.counts import Counts, count
from npubench.status import Status
from npubench.sweep.plan import Group
from npubench.toolchains.interface import Artifact, CompileError, UnsupportedError
from npubench.toolchains.selection import Toolchains


@dataclass(frozen=True)
class Built:
    case: Case
    artifact: Artifact
    counts: Counts

    @property
    def keys(self) -> Keys:
        return self.artifact.keys


@dataclass(frozen=True)
class Refused:
    case: Case
    outcome: Outcome
    files: Mapping[str, str] = field(default_factory=dict)  # the log of a failed compile

    @property
    def keys(self) -> Keys:
        return self.case.keys


@dataclass(frozen=True)
class Variant:
    """`is_default`: every key that its group sweeps has the value it gets when left out."""

    build: Built | Refused
    is_default: bool


def build(case: Case, toolchains: Toolchains) -> Built | Refused:
    toolchain = toolchains.for_case(case)
    try:
        artifact = toolchain.build(case)
        return Built(case, artifact, count(artifact.insts))
    except IllegalError as error:
        return Refused(case, Outcome(Status.ILLEGAL, str(error)))
    except UnsupportedError as error:
        return Refused(case, Outcome(Status.SKIPPED, str(error)))
    except CompileError as error:
        return Refused(case, Outcome(error.status, str(error)), error.files)
    except Exception as fault:
        return Refused(case, Outcome.of_fault(fault))


def build_group(group: Group, toolchains: Toolchains) -> Iterator[Variant]:
    unswept = group.cases[0].without(group.swept)
    defaults = unswept.keys
    if not group.swept <= defaults.keys():
        # Only the compiler knows which tile or grid it would choose.
        defaults = build(unswept, toolchains).keys
    for case in group.cases:
        result = build(case, toolchains)
        yield Variant(result, all(result.keys.get(k) == defaults.get(k) for k in group.swept))
