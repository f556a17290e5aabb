"""The published measurements of single DMA effects, rebuilt as transfers."""

import pytest

from npubench.calibration.prediction import predict
from npubench.calibration.sheet import read_sheet
from tests.calibration.sheets import MEASUREMENTS

# Its machine also takes twice the modelled time for a contiguous copy, and varies by a factor of 2.
NOISY_PHOENIX = "t06"


@pytest.fixture(scope="module")
def predictions():
    return {found.line.id: found for found in predict(read_sheet(MEASUREMENTS / "transfers.csv"))}


def test_each_is_modelled_within_a_quarter(predictions):
    ratios = {name: p.latency_us / p.line.amounts["latency_us"] for name, p in predictions.items()}
    assert len(ratios) > 20
    assert [name for name, ratio in ratios.items() if abs(ratio - 1) > 0.25] == [NOISY_PHOENIX]


def test_an_awaited_task_adds_what_was_measured(predictions):
    few, many = predictions["t17"].latency_us, predictions["t18"].latency_us
    assert (many - few) / (512 - 128) == pytest.approx((1308 - 567) / (512 - 128), rel=0.25)


def test_reordering_at_the_shim_adds_what_was_measured(predictions, latencies):
    tiles = {"device": "npu4", "host": "Ryzen AI Max", "workload": "transfer", "cols": 8}
    (contiguous,) = latencies(
        tiles | {"pattern": "[12582912] [1]", "l2_pattern": "[8192] [1]", "one_way": "true"}
    )
    assert predictions["t07"].latency_us - contiguous == pytest.approx(5145 - 2132, rel=0.25)


def test_a_small_launch_on_npu4_takes_what_was_measured(latencies):
    copy = {"device": "npu4", "workload": "copy", "bytes": 2048, "cols": 1}
    unknown, krackan = latencies(copy | {"host": ""}, copy | {"host": "Krackan"})
    assert 114 <= unknown <= 170 and krackan == pytest.approx(170, rel=0.15)
