import pytest


@pytest.fixture(autouse=True, scope="module")
def private_cache(tmp_path_factory):
    """Keep compiled references out of the user's cache, yet share them between these tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "references"))
        yield
