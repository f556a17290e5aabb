"""Python calls machine code that another process compiled, and that is kept on disk."""

import subprocess
import sys

import numpy as np
import pytest

from npubench.cache import cached_in
from npubench.simulator.engine import loop, state
from npubench.simulator.processor.units.scalar import power_of_two


def test_once_compiled_it_loads_without_numba():
    loop.run.load()
    program = "import sys, npubench.simulator.machine as m; m.warm_up(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "npubench.simulator.engine.loop" in loaded
    assert "numba" not in loaded


@pytest.mark.parametrize("host", [np.zeros(8, np.uint8), np.zeros(8, np.uint32)[::2]])
def test_an_array_that_the_code_would_misread_is_refused(host):
    steps, descriptors, spans = (np.zeros(0, t) for t in (state.STEP, state.DESCRIPTOR, state.SPAN))
    with pytest.raises(TypeError):
        loop.run(np.zeros(1, state.STATE), steps, descriptors, host, np.zeros(0, np.uint32), spans)


def test_code_is_built_again_only_if_its_key_has_changed_or_its_file_is_damaged(tmp_path):
    path = tmp_path / "code.o"
    assert cached_in(path, ["a"], lambda: b"first") == b"first"
    assert cached_in(path, ["a"], lambda: b"second") == b"first"
    assert cached_in(path, ["b"], lambda: b"third") == b"third"
    path.write_bytes(path.read_bytes()[:-1])
    assert cached_in(path, ["b"], lambda: b"fourth") == b"fourth"


def test_the_powers_of_two_are_exact():
    assert all(power_of_two(n & 63) == 2.0**n for n in range(-32, 32))
