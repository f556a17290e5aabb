"""Stand-in builds of iree-amd-aie on the virtual NPU."""

from pathlib import Path

import npubench
from tests.toolchains.iree_amd_aie.fused import WITH_BIAS, WITH_LIMIT
from tests.toolchains.iree_amd_aie.stand_in import install


def test_two_builds_are_measured_in_one_run(cli, virtual_npu, peano, tmp_path):
    main = install(tmp_path / "main", naive=True)
    branch = install(tmp_path / "branch")
    finished = cli(
        *("run", "none", "--set", "shape=64x64x64", "--set", "dtype=i8"),
        *("--compiler", f"main={main}", "--compiler", f"branch={branch}"),
        *("--backend", "xrt", "--xrt-python", virtual_npu().python),
        *("--warm-up", 0, "--sample-time", 0),
    )
    rows = npubench.load_results()
    assert list(rows.status) == ["ok", "ok"] and set(rows.latency_source) == {"measured"}
    assert rows.case_id.nunique() == 1 and set(rows.compiler) == {"main", "branch"}
    assert "branch has the smaller control code in 1 of 1 case." in finished.out


def test_a_fused_function_is_checked_against_iree(cli, run, virtual_npu, peano, tmp_path):
    """The stand-in computes only the matmul, which is right for the one and wrong for the other."""
    Path("limit.mlir").write_text(WITH_LIMIT)
    Path("bias.mlir").write_text(WITH_BIAS)
    main, npu = install(tmp_path / "main"), virtual_npu()
    rows = run(npu, {"mlir": ["limit.mlir", "bias.mlir"]}, compiler={"main": main})
    assert list(rows.status) == ["ok", "mismatch"]
    again = cli("replay", rows.evidence[1], "--backend", "xrt", "--xrt-python", npu.python)
    assert again.status == 1 and "1,024 of 1,024 elements are wrong" in again.out
