import pytest

from npubench.workloads.model import read_model


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        path = tmp_path / "mine.mlir"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_model(path, **keys)

    return read
