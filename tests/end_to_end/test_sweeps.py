"""Whole sweeps, with IREE's result as the reference."""

import tomllib
from importlib.resources import files

import pytest

import npubench

STUDIES = {
    "transposition": ["pack_transpose", "unpack_transpose"],
    "auto_transposition": ["pack_transpose"],
    "stride_transfer": ["stride_transfer"],
    "subsumption": ["subsumption"],
    "buffering": ["depth_ab", "depth_c"],
    "distribution": ["distribution", "l2_m", "l2_n"],
    "l2_layout": ["l2_layout"],
    "control_code": ["fold_waits", "chain_bds"],
    "kernel_repeats": ["kernel_repeats"],
}
QUICK = {"stride_transfer", "kernel_repeats"}


def sweep(matrix, tmp_path):
    rows = npubench.run(matrix, backend="sim", results=tmp_path, jobs=1)
    assert set(rows.status) == {"ok"}, list(rows.detail)
    assert not rows.detail.fillna("").str.contains("warning").any()
    return rows


@pytest.mark.slow
def test_all_16_variants_of_a_matmul_are_ok_on_both_devices(tmp_path):
    smoke = tomllib.loads((files("npubench.matrix_configs") / "smoke.toml").read_text())
    cube = {"shape": "512x512x512", "dtype": "bf16", "device": ["npu1", "npu4"]}
    matmuls = sweep({"axes": smoke["axes"], "workload": [cube]}, tmp_path)
    assert matmuls.groupby("device").case_id.nunique().to_dict() == {"npu1": 16, "npu4": 16}


@pytest.mark.parametrize(
    "study",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in STUDIES],
)
@pytest.mark.slow
def test_every_variant_of_a_study_is_a_binary_of_its_own(study, tmp_path):
    rows = sweep(study, tmp_path)
    assert rows.binary_hash.is_unique
    assert all(rows[key].nunique() > 1 for key in STUDIES[study])
