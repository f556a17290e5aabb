import pandas as pd
import pytest

from npubench.errors import InputError, UnavailableError
from tests.run.loopback import loopback_cluster
from tests.xrt.faulty_npu import Fault

COPY = {"op": "copy", "shape": 64}
THREE = {"op": "pack", "shape": "64x64", "inner_tiles": "8x4", "columns": [1, 2, 4]}


def test_a_sweep_that_a_dead_npu_stopped_is_resumed_on_an_npu_only(virtual_npu, run, results):
    with pytest.raises(UnavailableError):
        run(virtual_npu("npu1", Fault("wedge", design=2)), COPY, THREE)
    mended = virtual_npu("npu1")
    with pytest.raises(InputError, match="made with --backend xrt"):
        run(mended, COPY, THREE, resume=True, backend="sim")
    assert run(mended, COPY, THREE, resume=True).status.tolist() == ["ok", "timeout", "ok", "ok"]
    assert pd.read_parquet(results).groupby("run_id").size().tolist() == [4]


def test_a_measurement_is_never_remembered_and_a_simulation_beside_it_is(virtual_npu, run):
    npu, both = virtual_npu("npu1"), {**COPY, "device": ["npu1", "npu4"]}
    first, second = (run(npu, both, backend="auto") for _ in range(2))
    assert second.cached.tolist() == [False, True]
    assert second.detail[1] == first.detail[1]


def test_a_tagged_worker_measures_and_settles_the_default_device(virtual_npu, run):
    npu = virtual_npu("npu4")
    with loopback_cluster(1, resources={"npu4": 1}) as cluster:
        flags = {"scheduler": cluster.scheduler_address}
        rows = run(npu, THREE, {**COPY, "device": "npu1"}, backend="auto", **flags)
        with pytest.raises(UnavailableError, match="tagged npu4, but its NPU is an npu1"):
            run(virtual_npu("npu1"), COPY, **flags)
    assert set(rows.status) == {"ok"}
    assert rows.device.tolist() == ["npu4"] * 3 + ["npu1"]
    assert rows.backend.tolist() == ["xrt"] * 3 + ["sim"]
