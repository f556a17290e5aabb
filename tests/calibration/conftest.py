import pytest

from tests.calibration.sheets import SMALL, parse, write


@pytest.fixture
def predict(cli):
    """Predicts one row for each set of changes to a small matmul."""

    def run(*changes, flags=()):
        finished = cli("predict", write("rows.csv", [SMALL | c for c in changes]), *flags)
        assert finished.status == 0, finished.err
        return parse(finished.out)

    return run


@pytest.fixture
def latencies(predict):
    return lambda *changes, **options: [
        float(row["predicted_us"]) for row in predict(*changes, **options)
    ]
