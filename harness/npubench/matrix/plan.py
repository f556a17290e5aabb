"""Which cases a sweep runs, and which of them are compared with each other."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from npubench.errors import InputError, UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.compilers import Compiler
from npubench.matrix.expansion import expand
from npubench.matrix.keys import IREE_AMD_AIE, VARIANT_KEYS
from npubench.matrix.reading import MatrixSource, read_matrix
from npubench.npu.device import DEFAULT_DEVICE

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Group:
    """The variants of one workload on one device. `swept` names the keys in which they differ."""

    cases: Sequence[Case]
    swept: frozenset[str]


def plan(
    source: MatrixSource,
    overrides: Mapping[str, object],
    case_ids: Collection[str] = (),
    default_device: Callable[[], str] = lambda: DEFAULT_DEVICE,
    compilers: Sequence[Compiler] = (),
) -> list[Group]:
    """The groups of one workload follow each other. `case_ids`, if any, keeps only those cases."""
    matrix = read_matrix(source, overrides)
    if compilers and not any("toolchain" in table for table in (matrix.axes, *matrix.workloads)):
        matrix = replace(matrix, axes={**matrix.axes, "toolchain": (IREE_AMD_AIE,)})
    cases = expand(matrix)
    if missing := set(case_ids) - {case.case_id for case in cases}:
        raise InputError(f"{matrix.origin}: it has no case '{min(missing)}'")
    if any("device" not in case.asked for case in cases):  # finding it may start XRT
        device = default_device()
        cases = [replace(case, default_device=device) for case in cases]
    groups = _groups(cases)
    if case_ids:
        groups = [replace(g, cases=[c for c in g.cases if c.case_id in case_ids]) for g in groups]
    if compilers and not any(case.keys["toolchain"] == IREE_AMD_AIE for case in cases):
        _log.warning('--compiler is not used, since no case has toolchain = "%s"', IREE_AMD_AIE)
    return [
        replace(group, cases=[each for case in group.cases for each in _by_build(case, compilers)])
        for group in groups
        if group.cases
    ]


def cases_of(groups: Sequence[Group]) -> list[Case]:
    return [case for group in groups for case in group.cases]


def _by_build(case: Case, compilers: Sequence[Compiler]) -> list[Case]:
    """The builds of one case follow each other, so that a drifting machine treats them alike."""
    if case.keys["toolchain"] != IREE_AMD_AIE:
        return [case]
    if not compilers:
        raise UnavailableError(
            f'toolchain = "{IREE_AMD_AIE}" needs a build of IREE with the amd-aie target: '
            "give --compiler LABEL=DIR to `npubench run` or `npubench compile`"
        )
    return [replace(case, compiler=compiler) for compiler in compilers]


def _groups(cases: Sequence[Case]) -> list[Group]:
    by_workload: dict[str, dict[object, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        by_workload[case.title][case.keys["device"]].append(case)
    return [
        Group(variants, _swept(variants))
        for by_device in by_workload.values()
        for variants in by_device.values()
    ]


def _swept(variants: Sequence[Case]) -> frozenset[str]:
    return frozenset(
        name for name in VARIANT_KEYS if len({case.keys.get(name) for case in variants}) > 1
    )
