"""The README's and the docs' commands and examples, run as written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

import npubench
from npubench.cli import app
from npubench.matrix.reading import read_matrix
from npubench.simulator.profile import load_profile
from npubench.workloads.reader import from_text
from tests.store.test_import_iron import HEADER, LATER, NIGHT, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = get_command(app).commands
# A synopsis, or what needs an NPU, a cluster or a build. Only the flags of these are checked.
NOT_RUN = re.compile(
    r"\[|\b(MATRIX|FILE|DIR|CASE_ID|ADDRESS)\b|\$|--backend xrt|--scheduler|--compiler|--undo"
    r"|best\.toml|^npubench emulate"  # `follow` and tests/xrt run these
    r"|^npubench (calibrate|replay)\b|mine\.toml|main branch"
)
# A file in the current folder is found before a built-in matrix, so these keep the examples quick.
SMALL_MATRIX = """
[axes]
subsumption = [false, true]
[[workload]]
shape = "32x32x32"
[[workload]]
shape = "32x64"
inner_tiles = "8x8"
"""

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(text) for language, text in found if language in languages]


def commands(page):
    lines = "\n".join(blocks(page, "sh", "")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("npubench ")]


def pages_with(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def examples(cli, tmp_path):
    """The current folder, holding the files that the examples name."""
    for name in ("smoke", "nightly"):
        (tmp_path / name).write_text(SMALL_MATRIX)
    for _ in range(2):
        npubench.run("smoke", backend="sim", output="main.parquet")
    cli("compile", "smoke", "--out=built")
    first, *_, last = sorted((tmp_path / "built").iterdir())
    shutil.copytree(first, tmp_path, dirs_exist_ok=True)
    shutil.copy(first / "insts.bin", "old.bin")
    shutil.copy(last / "insts.bin", "new.bin")
    (tmp_path / "measurements").mkdir()
    rows = (ROOT / "measurements/silicon.csv").read_text().splitlines(keepends=True)
    (tmp_path / "measurements/silicon.csv").write_text("".join(rows[:3]))
    write("phoenix/small/all.csv", HEADER + NIGHT)
    write("tests_latest.csv", HEADER + LATER)
    for device in ("npu1", "npu4"):
        test = {"name": f"matmul_8_8_8_i8_i32_{device}_benchmark", "time_mean": "100"}
        history = [{"commit_hash": "abc", "tests": [{**test, "time_mean_unit": "us"}]}]
        (tmp_path / f"results_history_{device}.json").write_text(json.dumps(history))


@pages_with(commands)
@pytest.mark.slow
def test_its_commands_run(page, cli, examples):
    for line in commands(page):
        name = line.split()[1]
        known = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
        assert set(re.findall(r"(?<=[ \[])--[a-z-]+", line.partition("#")[0])) <= known, line
        if not NOT_RUN.search(line):
            finished = cli(*shlex.split(line, comments=True)[1:])
            assert finished.status == 0, f"{line}\n{finished.err}"


@pages_with(lambda page: blocks(page, "toml", "mlir", "python"))
@pytest.mark.slow
def test_its_examples_load(page, request, examples):
    for text in blocks(page, "toml"):
        document = tomllib.loads(text)
        if "extends" in document:
            Path("profile.toml").write_text(text)
            assert load_profile("profile.toml").name == "profile"
        else:
            is_whole = document.keys() & {"axes", "workload"}
            assert read_matrix(document if is_whole else {"axes": document}, {}).workloads
    for text in blocks(page, "mlir"):
        assert from_text(text, page.name, any_dispatch=page.stem == "prebuilt").operation.shape
    for text in blocks(page, "python"):
        if "def test_" in text:
            # Only here, since it unloads every module imported after it, and pandas cannot reload.
            pytester = request.getfixturevalue("pytester")
            for name in re.findall(r'"([\w/]+\.toml)"', text):
                (pytester.path / name).parent.mkdir(exist_ok=True)
                (pytester.path / name).write_text(SMALL_MATRIX)
            assert (
                pytester.runpytest_subprocess(pytester.makepyfile(text)).ret == pytest.ExitCode.OK
            )
        else:
            exec(text, {})


def test_the_tutorial_shows_what_its_commands_print(cli):
    page = ROOT / "docs/tutorial.md"
    printed = "".join(cli(*shlex.split(line)[1:]).out for line in commands(page))
    shown = blocks(page, "text")
    assert (len(shown), [text for text in shown if text not in printed]) == (2, [])


@pytest.mark.slow
def test_the_strategies_page_shows_what_its_studies_give(tmp_path):
    text = (ROOT / "docs/strategies.md").read_text()
    studies = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| `.* \| (`.*`) \|$", text, re.M)))
    tiling = {"dtype": "bf16", "grid": "4x4", "tile": "32x32x32"}
    compared = {"workload": [tiling | {"shape": re.findall(r"^\| (\d+x\d+x\d+) ", text, re.M)}]}
    options = {"backend": "sim", "profile": "npu1", "results": tmp_path, "timing_only": True}
    runs = [npubench.run(matrix, **options) for matrix in (*studies, compared)]
    latencies = [us for rows in runs for us in rows["latency_us"]]
    shown = list(map(int, re.findall(r"\| (\d+) \|$", text, re.M)))
    assert len(shown) > 25
    assert [us for us in shown if min(abs(us - found) for found in latencies) > 1] == []


def follow(folder, steps, *paths):
    """Does the first steps of application.md in a shell, and gives what the last one printed."""
    page = ROOT / "docs/application.md"
    for name, text in zip(("layer.py", "app.py"), blocks(page, "py"), strict=True):
        (folder / name).write_text(text)
    path = os.pathsep.join(map(str, [*paths, Path(sys.executable).parent, os.environ["PATH"]]))
    for script in blocks(page, "sh")[:steps]:
        printed = subprocess.check_output(
            ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, text=True
        )
    return printed


@pytest.mark.slow
def test_the_winner_of_tune_is_called_and_bundled(tmp_path):
    follow(tmp_path, 3)
    case = json.loads((tmp_path / "bundle/case.json").read_text())
    assert case["binary_hash"] in (tmp_path / "best.csv").read_text()


@every_page
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page_and_the_manual_every_flag():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    manual = "".join(page.read_text() for page in PAGES)
    flags = {flag for c in COMMANDS.values() for p in c.params for flag in p.opts if "--" in flag}
    assert {flag for flag in flags if flag not in manual} == set()
