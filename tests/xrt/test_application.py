"""Designs in the user's own program, on the real XRT."""

import subprocess

import numpy as np
import pytest

import npubench
from npubench.backends.xrt.session import Session
from tests.test_api import SMALL, A, B, product
from tests.test_docs import ROOT, blocks, follow


def test_the_way_from_tune_to_an_application(xrt, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("python3", "c++"):  # XRT's c++ calls the system's
        (tools / name).write_text(
            f'#!/bin/sh\nPATH=${{PATH#*:}} exec "{xrt}/usr/bin/{name}" "$@"\n'
        )
        (tools / name).chmod(0o755)
    assert [follow(tmp_path, 4, tools)] == blocks(ROOT / "docs/application.md", "text")


@pytest.mark.parametrize("device", ["npu1", "npu4"])
def test_prepared_weights_are_sent_only_when_the_npu_lacks_them(device, virtual_npu, monkeypatch):
    sent, write = [], Session.write

    def noting(session, design, buffers):
        sent.append(bool(buffers[1]))
        write(session, design, buffers)

    monkeypatch.setattr(Session, "write", noting)
    on_npu = {"backend": "xrt", "xrt_python": virtual_npu(device).python}
    with npubench.compile(**SMALL, b_layout="tiled", device=device) as design:
        layer = design.prepare(b=B)
        results = [layer(A, **on_npu), layer(-A, **on_npu), design(A, -B, **on_npu)]
        results.append(layer(A, **on_npu))
        design.close()
        results.append(layer(A, **on_npu))
        assert design.last_launch.backend == "xrt"
    expected = [product(A, B), product(-A, B), product(A, -B), product(A, B), product(A, B)]
    assert np.array_equal(results, expected) and sent == [True, False, True, True, True]


@pytest.mark.parametrize(
    ("keys", "other"),
    [
        ({"shape": "32x32x32", "tile": "16x16x16", "grid": "1x1"}, {"kernel_repeats": 0}),
        ({"shape": "16x16", "inner_tiles": "4x4"}, {"outer_dims_perm": "1,0"}),
    ],
)
def test_both_hosts_fail_another_designs_output(keys, other, xrt, cli):
    npubench.compile(**keys).save("right")
    npubench.compile(**keys, **other).save("other")
    compiler = [xrt / "usr/bin/c++", "-std=c++17", "-Wall", "-Werror"]
    subprocess.run([*compiler, "right/host.cpp", "-o", "host", "-lxrt_coreutil"], check=True)
    for host in (["./host"], [xrt / "usr/bin/python3", "right/host.py"]):
        statuses = [cli("emulate", "--", *host, folder).status for folder in ("right", "other")]
        assert statuses == [0, 1]
