import json

import pytest

from tests.released.surface import FOLDER, surface


@pytest.mark.parametrize("release", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_all_that_was_released_is_still_there(release):
    promised, today = json.loads(release.read_text()), surface()
    assert {name: today.get(name) for name in promised} == promised
