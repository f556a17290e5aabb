"""Compiles and times cases in order to explain them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from npubench.backends.simulated import Simulator, failure_of
from npubench.errors import InputError
from npubench.explanation.bottleneck import Bottleneck, find_bottleneck
from npubench.explanation.timeline import write_timeline
from npubench.files import prepare_folder
from npubench.matrix.case import Case
from npubench.matrix.plan import plan
from npubench.matrix.reading import MatrixSource
from npubench.npu.device import DEFAULT_DEVICE
from npubench.progress import progress_bar
from npubench.simulator.errors import SimulationError
from npubench.simulator.profile import Profile
from npubench.toolchains.building import Built, Refused, Toolchains, build

IN_FULL = 2  # cases; more are only summarised


@dataclass(frozen=True)
class Explained:
    built: Built
    bottleneck: Bottleneck
    profile: Profile


def explain_matrix(
    matrix: MatrixSource,
    overrides: Mapping[str, object],
    case_ids: Collection[str],
    profile: str | None,
    timeline: Path | None,
    default_device: Callable[[], str] = lambda: DEFAULT_DEVICE,
) -> list[Explained | Refused]:
    groups = plan(matrix, overrides, case_ids, default_device)
    cases = [case for group in groups for case in group.cases]
    if timeline:
        if len(cases) > IN_FULL:
            raise InputError(
                f"--timeline takes one or two cases, and {matrix} has {len(cases)}: "
                "narrow it with --case or --set"
            )
        prepare_folder(timeline.parent)
    toolchains, simulator = Toolchains(), Simulator(profile)
    results = []
    with progress_bar(len(cases)) as bar:
        bar.announce(simulator.preparation)
        simulator.prepare()
        for case in cases:
            bar.announce(case.title)
            results.append(_explain(case, toolchains, simulator, timeline is not None))
            bar.advance()
    if timeline:
        timed = (result for result in results if isinstance(result, Explained))
        write_timeline(
            timeline, {r.built.case.case_id: r.bottleneck.launch.timeline for r in timed}
        )
    return results


def _explain(
    case: Case, toolchains: Toolchains, simulator: Simulator, timeline: bool
) -> Explained | Refused:
    built = build(case, toolchains)
    if isinstance(built, Refused):
        return built
    try:
        machine = simulator.machine(built.artifact)
        sizes = built.artifact.argument_bytes
        return Explained(built, find_bottleneck(machine, sizes, timeline), machine.profile)
    except SimulationError as error:
        failure = failure_of(error)
        return Refused(case, failure.status, failure.detail)
