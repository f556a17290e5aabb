"""Simulations that passed their checks, remembered across runs."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

from npubench.backends.interface import Outcome
from npubench.cache import recall, remember
from npubench.simulator.profile import Profile
from npubench.source import source_digest
from npubench.status import Status
from npubench.toolchains.interface import Artifact

_KIND = "simulations"


@cache
def simulator_digest() -> str:
    """The code that simulates, makes inputs and references, and checks."""
    return source_digest("simulator", "npu", "backends", "workloads", "kernels")


def simulation_key(
    artifact: Artifact,
    trials_key: Sequence[str],
    profile: Profile,
    jitter: int | None,
    execute_cores: bool,
) -> list[str]:
    launch = repr((artifact.launch_hash, jitter, execute_cores))
    return [launch, *trials_key, profile.model_dump_json(), simulator_digest(), *_libraries()]


def remember_simulation(key: Sequence[str], outcome: Outcome) -> None:
    if outcome.status == Status.OK and outcome.figures["checks"]:
        figures = {**outcome.figures, "cached": True}
        remember(_KIND, key, json.dumps([outcome.detail, outcome.samples_us, figures]).encode())


def recall_simulation(key: Sequence[str]) -> Outcome | None:
    if (stored := recall(_KIND, key)) is None:
        return None
    detail, samples_us, figures = json.loads(stored)
    return Outcome(Status.OK, detail, tuple(samples_us), figures)


@cache
def _libraries() -> tuple[str, ...]:
    names = ("iree-base-compiler", "iree-base-runtime", "ml-dtypes", "numba", "numpy")
    return tuple(map(version, names))
