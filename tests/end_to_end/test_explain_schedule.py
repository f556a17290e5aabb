"""`explain` shows what the schedule passes did, and its figures are those of the bytes."""

import re

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.counts import count
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul

KEYS = ("shape=16x16x256", "dtype=bf16", "grid=1x1", "tile=8x8x8", "l2_k=8", "subsumption=off")
FLAGS = [f"--set={key}" for key in KEYS]


def test_each_schedule_pass_is_shown(cli):
    out = cli("explain", "none", *FLAGS, "--set=chain_bds=on").out
    _, *shown = re.split(r"After (?:scheduling|chain_bds|fold_waits):", out)
    switches = [(False, False), (True, False), (True, True)]
    for text, (chain, fold) in zip(shown, switches, strict=True):
        options = Options(
            grid=(1, 1), tile=(8, 8, 8), l2_k=8, subsumption=False, chain_bds=chain, fold_waits=fold
        )
        counts = count(compile_design(Matmul(16, 16, 256, DType.BF16, DType.F32), options).insts)
        totals = [
            sum(map(int, re.findall(rf"{word} (\d+)", text)))
            for word in ("BDs", "pushes", "tokens")
        ]
        assert totals == [counts.block_writes, counts.shim_tasks, counts.waits]


def test_two_cases_that_differ_in_their_schedule_alone(cli):
    out = cli("explain", "none", *FLAGS, "--set=fold_waits=off,on").out
    assert re.search(r"^-A0.fill queue: .* unfinished at most 1,", out, re.MULTILINE)
    assert re.search(r"^\+A0.fill queue: .* unfinished at most 4,", out, re.MULTILINE)
