import pytest

import npubench
from tests.core import stand_in as peano_stand_in
from tests.toolchains.iree_amd_aie.stand_in import install


@pytest.fixture(autouse=True)
def peano(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(peano_stand_in.install(tmp_path / "peano")))
    return tmp_path / "peano"


@pytest.fixture
def build(tmp_path):
    return lambda name="main", **traits: install(tmp_path / name, **traits)


@pytest.fixture
def run():
    def run_with(root, flags=None, /, **keys):
        workload = keys if "mlir" in keys else {"shape": "64x64x64", "dtype": "i8", **keys}
        settings = {"backend": "sim", "compiler": {"main": root}, **(flags or {})}
        return npubench.run({"workload": [workload]}, **settings)

    return run_with
