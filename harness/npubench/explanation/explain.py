"""Compiles and times cases in order to explain them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npubench.backends.simulated import Simulator, failure_of
from npubench.errors import InputError
from npubench.explanation.bottleneck import Bottleneck, find_bottleneck
from npubench.explanation.timeline import write_timeline
from npubench.files import prepare_folder
from npubench.matrix.case import Case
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


def explain_cases(
    cases: Sequence[Case], simulator: Simulator, timeline: Path | None
) -> list[Explained | Refused]:
    toolchains, results = Toolchains(), []
    toolchains.require(cases)
    if timeline:
        if len(cases) > IN_FULL:
            raise InputError(
                f"--timeline takes one or two cases, and the matrix has {len(cases)}: "
                "narrow it with --case or --set"
            )
        prepare_folder(timeline.parent)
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
            timeline, {r.built.case.id_and_build: r.bottleneck.launch.timeline for r in timed}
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
