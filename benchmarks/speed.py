"""How fast npubench is to use, as ratios of wall times that are taken in turns in one run.

    python benchmarks/speed.py [RELEASE]

RELEASE is a checkout of f735918. It adds the slow rows, which install both side by side.
It exits with 1 if a goal is missed.
"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from npubench.backends.checking import Checker
from npubench.backends.simulated import Simulator
from npubench.matrix.plan import plan
from npubench.simulator.load.programs import program_of
from npubench.simulator.machine import warm_up
from npubench.toolchains.building import Toolchains, build
from npubench.workloads.trials import make_trials

ROUNDS = 5
NPUBENCH = (sys.executable, "-m", "npubench")
IMPORTS = (sys.executable, "-c", "import pandas, pyarrow.parquet")
TINY = ("run", "none", "--set=op=copy", "--set=shape=1024", "--no-cache")
CUBE = "2048x2048x2048"


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turns(*functions):
    """The median time of each, after a round that fills the caches of files and of references."""
    _, *rounds = ([seconds(function) for function in functions] for _ in range(ROUNDS + 1))
    return [median(times) for times in zip(*rounds, strict=True)]


def command(folder, *words):
    """With the results and the cache in `folder`, and bytecode kept as Python does by default."""
    variables = {**os.environ, "NPUBENCH_CACHE": str(folder / "cache")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)

    def run():
        done = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def row(name, goal, ours, other):
    return name, ours / other, goal, f"{ours:.2f} s over {other:.2f} s"


def small_runs(folder):
    smoke = command(folder, *NPUBENCH, "run", "smoke", "--backend=sim")

    def from_nothing():
        shutil.rmtree(folder / "cache", ignore_errors=True)
        smoke()

    imports, empty, cached, again, _, tiny = in_turns(
        command(folder, *IMPORTS),
        from_nothing,
        smoke,
        command(folder, *NPUBENCH, "run", "smoke", "--backend=sim", "--no-cache"),
        *[command(folder, *NPUBENCH, *TINY, "--backend=sim")] * 2,  # the first makes the reference
    )
    yield row("A copy of 1,024 elements, over importing pandas and pyarrow", 2.5, tiny, imports)
    yield row("smoke with --no-cache, over those imports", 5, again, imports)
    yield row("smoke with an empty cache, where IREE compiles too", None, empty, imports)
    yield row("smoke, cached", None, cached, imports)


def large_launches():
    warm_up(cores=True)
    for device in ("npu1", "npu4"):
        built = compiled(shape=CUBE, device=device, tile="64x64x64")
        trial = make_trials(built.case.workload, seed=0)[0]
        a, b = (operand.astype(np.float32) for operand in trial.inputs)
        loaded = Simulator().machine(built.artifact)
        with threadpool_limits(1):
            product, first, later = in_turns(
                partial(np.matmul, a, b),
                partial(checked_launch, built.artifact, trial),
                partial(checked_launch, built.artifact, trial, loaded),
            )
        yield row(f"bf16 2048 cubed on {device}, checked, over numpy's product", 4, later, product)
        yield row("  its first launch, with loading and sampling", 4, first, product)


def checked_launch(artifact, trial, machine=None):
    if machine is None:
        program_of.cache_clear()
        machine = Simulator().machine(artifact)
    checker = Checker(artifact)
    buffers = checker.buffers(trial)
    machine.launch(buffers)
    checker.judge(trial, buffers.__getitem__)
    assert checker.outcome().status == "ok"


def one_of_many(folder):
    shapes = [f"{32 + 8 * m}x{32 + 8 * n}x64" for m in range(40) for n in range(25)]
    runs = []
    for name, listed in (("many.toml", shapes), ("one.toml", shapes[:1])):
        (folder / name).write_text("".join(f'[[workload]]\nshape = "{s}"\n' for s in listed))
        flags = f"--filter=shape={shapes[0]}", "--backend=sim", "--no-cache"
        runs.append(command(folder, *NPUBENCH, "run", name, *flags))
    yield row("One case of 1,000 workloads, over that case alone", 2, *in_turns(*runs))


def control_words():
    for shape in ("512x512x4096", "512x4096x512", "4096x512x512"):
        words = compiled(shape=shape, grid="4x4", tile="32x32x32").counts.control_words
        yield f"Default control words of bf16 {shape}, 4x4 cores, 32x32x32 tiles", words, 368, ""


def compiled(**keys):
    (group,) = plan({"workload": [{"dtype": "bf16", **keys}]}, {})
    return build(group.cases[0], Toolchains())


def side_by_side(folder, release):
    ours = from_a_clone(Path(__file__).parents[1], folder / "ours")
    theirs = from_a_clone(release, folder / "release")
    names = "make bench from a fresh clone", "The first smoke after installing", "tune, 2048 cubed"
    for name, goal, *times in zip(names, (0.5, 1, 0.5), ours, theirs, strict=True):
        yield row(f"{name}, over the release's", goal, *times)


def from_a_clone(checkout, clone):
    built = ".git", ".venv", "build", "__pycache__", "*.egg-info", ".*_cache"
    shutil.copytree(checkout, clone, ignore=shutil.ignore_patterns(*built))
    yield seconds(command(clone, "make", "bench"))
    shutil.rmtree(clone / "cache")
    for machine_code in [*clone.glob("harness/**/*.nb[ic]"), *clone.glob("harness/**/*.o")]:
        machine_code.unlink()
    npubench = partial(command, clone, ".venv/bin/npubench")
    yield seconds(npubench("run", "smoke", "--backend=sim"))
    yield seconds(npubench("tune", "none", f"--set=shape={CUBE}", "--backend=sim"))


def main():
    missed = False
    with TemporaryDirectory() as name:
        folder = Path(name)
        parts = [small_runs(folder), large_launches(), one_of_many(folder), control_words()]
        parts += [side_by_side(folder, Path(release)) for release in sys.argv[1:2]]
        for measure, figure, goal, times in (each for part in parts for each in part):
            missed |= (is_missed := goal is not None and figure > goal)
            verdict = "" if goal is None else f"{'misses' if is_missed else 'meets'} {goal}"
            print(f"{measure:72} {round(figure, 2):6} {verdict:10} {times}", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
