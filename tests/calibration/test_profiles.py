import tomllib
from pathlib import Path

import pytest

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.simulator.profile import SHIPPED, load_profile, select_profile, shipped_names

RELEASED = Path(__file__).parents[1] / "released" / "profiles"


@pytest.mark.parametrize(
    ("device", "processor", "name"),
    [
        ("npu1", "AMD Ryzen 7 8700G w/ Radeon 780M Graphics", "ryzen-8700g"),
        ("npu4", "AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "ryzen-ai-max"),
        ("npu4", "Ryzen AI 9 HX PRO 370", "ryzen-ai-370"),
        ("npu4", "AMD Ryzen 7 8700G", "npu4"),
        ("npu1", "Intel Core i7-8700", "npu1"),
        ("npu1", "AMD Ryzen 7 8840U w/ Radeon 780M Graphics", "hawk-point"),
        ("npu1", "AMD Ryzen 7 PRO 250 w/ Radeon 780M Graphics", "hawk-point"),
        ("npu1", "Intel Core 7 250H", "npu1"),
        ("npu1", None, "npu1"),
    ],
)
def test_a_processor_selects_its_profile(device, processor, name):
    assert select_profile(device, processor).name == name


@pytest.mark.parametrize("name", shipped_names())
def test_every_kernel_has_a_rate_and_every_constant_a_source(name):
    core = load_profile(name).core
    assert all(core.rate(kernel, dtype) for kernel in Kernel for dtype in DType)
    lines = (SHIPPED / f"{name}.toml").read_text().splitlines()
    assert [line for line in lines if " = " in line and '"' not in line and "#" not in line] == []


def test_the_shipped_kernels_follow_the_nearest_measured_family():
    rate = load_profile("npu4").core.rate
    assert rate(Kernel.VECTOR, DType.I8) == rate(Kernel.IRON_PEANO, DType.I8)
    assert rate(Kernel.VECTOR_BFP16, DType.BF16) == rate(Kernel.IRON_PEANO_BFP16, DType.BF16)


@pytest.mark.parametrize("name", shipped_names())
def test_every_clock_is_a_published_one(name):
    assert load_profile(name).clock_mhz in (1000, 1600, 1800)


def test_a_file_changes_only_what_it_lists(tmp_path):
    (file := tmp_path / "mine.toml").write_text('extends = "npu4"\n[dram]\nrun_ns = 7')
    mine, base = select_profile("npu4", requested=file), load_profile("npu4")
    assert (mine.name, mine.dram.run_ns) == ("mine", 7)
    assert (mine.dram.page_ns, mine.core) == (base.dram.page_ns, base.core)


def test_inherited_rates_follow_the_clock_and_given_ones_stay(tmp_path):
    (file := tmp_path / "mine.toml").write_text(
        'extends = "npu4-published"\nclock_mhz = 900\nshim.port_gbps = 20'
    )
    mine = load_profile(file)
    assert (mine.dram.one_way_gbps, mine.shim.run_ns, mine.shim.port_gbps) == (57 / 2, 20, 20)
    assert (mine.dram.channel_gbps, mine.firmware.push_ns) == (15, 150)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.toml")), ids=lambda path: path.stem)
def test_a_file_of_the_first_release_still_loads(path):
    stated, profile = tomllib.loads(path.read_text()), load_profile(path)
    assert profile.ratio_error == profile.relative_error == stated["relative_error"]
    assert profile.firmware.dispatch_us == stated["firmware"]["dispatch_us"]
    dram = stated["dram"]
    assert profile.dram.channel_gbps == dram["one_way_gbps"] / (1 + dram["aliasing_penalty"])


@pytest.mark.parametrize(("known", "unknown"), [("ryzen-8700g", "npu1"), ("ryzen-ai-max", "npu4")])
def test_a_machine_with_no_profile_has_the_larger_error(known, unknown):
    assert load_profile(unknown).relative_error > load_profile(known).relative_error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such profile"),
        ("clock_mhz = ", "cannot read"),
        pytest.param("a = " + "[" * 5000, "nest too deeply", id="deep"),
        ('extends = "npu1"\ndevice = "phoenix"', "device must be one of npu1, npu4"),
        ('extends = "npu7"', "extends must be one of"),
        ('extends = "npu4"', "is for npu4, not npu1"),
        ('extends = "npu1"\nclock_mhz = 0', "clock_mhz: .*greater than 0"),
        ('extends = "npu1"\nclock_mhz = inf', "clock_mhz: .*finite"),
        ('extends = "npu1"\n[dram]\nspeed = 1', "dram.speed"),
        ('extends = "npu1"\n[dram]\npage_bytes = 2', "dram.page_bytes"),
        ('extends = "npu1"\n[dram]\naliasing_penalty = -1', "aliasing_penalty"),
        ("clock_mhz = 1000", "firmware: field required"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    file = tmp_path / "mine.toml"
    if text:
        file.write_text(text)
    with pytest.raises(InputError, match=f"mine.toml: .*{cause}"):
        select_profile("npu1", requested=file)
