"""A good pair of runs is damaged at random. The gate and the page agree, and neither is green."""

import re
from random import Random

import pytest

from tests.analysis.synthetic import modelled, row, save
from tests.report.pages import write_page

CASES = 5
FIGURES = ("latency_us", "instructions", "control_words")
PAGE_FOR_EXIT_STATUS = {0: {"passed", "doubtful"}, 1: {"failed"}, 2: {"unreadable"}}


def good_pair(random):
    """Of two commits or of one, modelled or measured, from this release or from the first."""
    make = random.choice([modelled, row])
    columns = random.choice([{}, {"planned_cases": CASES, "run_finished": True}])
    columns |= random.choice([{}, {"commit": "same"}])
    columns |= {"checks": 3, "failures": 0, "samples_us": [100.0] * 9, "device": "npu1"}
    return [
        [make(night, f"case{n}", binary_hash=f"binary{n}", **columns) for n in range(CASES)]
        for night in (0, 1)
    ]


def drop(rows, victim, random):
    rows.remove(victim)


def blank(rows, victim, random):
    victim[random.choice(FIGURES)] = random.choice([None, 0])


def fail(rows, victim, random):
    victim["status"] = random.choice(["mismatch", "timeout", "error", "illegal", "skipped", None])


def slow(rows, victim, random):
    figure = random.choice(FIGURES)
    victim[figure] = (victim[figure] or 0) * random.choice([2, 10])
    victim |= {"samples_us": [victim["latency_us"]] * 9, "binary_hash": "rebuilt"}


def uncheck(rows, victim, random):
    victim["checks"] = random.choice([0, None])


def truncate(rows, victim, random):
    """The file is cut once it is written."""


DAMAGES = (drop, blank, fail, slow, uncheck, truncate)


def write_pair(results, damages, random):
    base, new = good_pair(random)
    for damage in damages:
        damage(new, random.choice(new), random)
    save(results, base)
    save(results, new)
    if truncate in damages:
        file = random.choice(sorted(results.glob("*.parquet")))
        file.write_bytes(file.read_bytes()[: random.randrange(file.stat().st_size)])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(14))
def test_the_gate_and_the_page_agree_and_no_damage_is_green(cli, reader, tmp_path, seed):
    random = Random(seed)
    # In turn: no damage, and each kind. From the second round on, others may come with it.
    damages = [None, *DAMAGES][seed % 7 : seed % 7 + 1] if seed % 7 else []
    if damages and seed > len(DAMAGES):
        damages += random.choices(DAMAGES, k=random.randrange(3))
    write_pair(tmp_path / "results", damages, random)

    gate = cli("compare", "latest~1", "latest")
    page = reader.open(write_page(tmp_path).as_uri())

    assert page.get_attribute("#verdict", "data-outcome") in PAGE_FOR_EXIT_STATUS[gate.status]
    assert reader.is_green() == (gate.status == 0) == (not damages)
    if gate.status != 2:
        headline = re.sub(r"^\w+ ", "", page.text_content("#verdict h2"))
        assert gate.out.splitlines()[-1].startswith(headline)
