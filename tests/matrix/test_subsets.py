import pytest

from npubench.errors import InputError
from npubench.matrix.filtering import parse_filter
from npubench.matrix.plan import plan
from npubench.matrix.subsets import Shard, only
from npubench.run.settings import parse_duration

WORKLOADS = [
    {"name": "bf", "shape": "64x64x64", "dtype": "bf16", "depth_ab": 1},
    {"name": "Big one", "shape": "512x64x64", "dtype": "i8", "depth_ab": 3, "device": "npu4"},
    {
        "name": "turn",
        "op": "pack",
        "shape": "64x64",
        "inner_tiles": "8x4",
        "outer_dims_perm": "1,0",
    },
    {"name": "move", "op": "copy", "shape": 64, "subsumption": False},
]


@pytest.fixture(scope="module")
def groups():
    return plan({"workload": WORKLOADS}, {})


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("dtype=bf16", ["bf"]),
        ("DTYPE == 'bfloat16'", ["bf"]),
        ("dtype=bf16,int8", ["bf", "Big one"]),
        ("dtype=bf16, i8", ["bf", "Big one"]),
        ("op=matmul,dtype=i8", ["Big one"]),
        ("op=matmul dtype!=i8", ["bf"]),
        ("op=matmul && device=strix", ["Big one"]),
        ("device=npu1", ["bf", "turn", "move"]),
        ("subsumption=off", ["move"]),
        ("shape=512X64X64,64x64", ["Big one", "turn"]),
        ("shape=64x*", ["bf", "turn"]),
        ("outer_dims_perm=1,0", ["turn"]),
        ("depth_ab>=3", ["Big one"]),
        ("op=matmul and depth_ab<3", ["bf"]),
        ("name='big one'", ["Big one"]),
        ("big", ["Big one"]),
        ("'big one'", ["Big one"]),
        ("copy-64-", ["move"]),
        ("not matmul", ["turn", "move"]),
        ("pack or matmul and i8", ["Big one", "turn"]),
        ("(pack or matmul) and !i8", ["bf", "turn"]),
        ("tile=8x8x8", []),
    ],
)
def test_a_filter_keeps_what_it_says(groups, expression, names):
    kept = only(groups, parse_filter(expression))
    assert [case.keys["name"] for group in kept for case in group.cases] == names


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("dtpye=bf16", "did you mean 'dtype'"),
        ("dtype=bf17", "did you mean 'bf16'"),
        ("dtype=", "cannot read '='"),
        ("dtype>i8", "not a number"),
        ("(pack", "not closed"),
        ("pack)", "has no"),
        ("pack or", "missing at the end"),
        ("or pack", "missing before 'or'"),
        ("", "missing"),
        ("name='open", "cannot read"),
        ("(" * 5000, "limit"),
    ],
)
def test_a_bad_filter_is_explained(expression, message):
    with pytest.raises(InputError, match=message):
        parse_filter(expression)


def shards(shapes, count):
    workload = {"op": "copy", "shape": shapes, "device": ["npu1", "npu4"], "columns": [1, 2]}
    groups = plan({"workload": [workload]}, {})
    return [
        {
            (case.title, case.case_id)
            for group in Shard(i + 1, count).of(groups)
            for case in group.cases
        }
        for i in range(count)
    ]


def test_shards_are_even_parts_made_of_whole_workloads_whatever_the_order():
    shapes = [str(64 * n) for n in range(1, 7)]
    parts = shards(shapes, 3)
    assert [len(part) for part in parts] == [8, 8, 8]
    assert len(set().union(*parts)) == 24
    assert [len({title for title, _ in part}) for part in parts] == [2, 2, 2]
    assert shards(shapes[::-1], 3) == parts


def test_spare_shards_are_empty():
    assert [len(part) for part in shards(["64"], 3)] == [4, 0, 0]


@pytest.mark.parametrize("text", ["0/2", "3/2", "1/0", "2", "a/b", "-1/2"])
def test_shards_count_from_one(text):
    with pytest.raises(InputError, match="I from 1 to N"):
        Shard.parse(text)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("90", 90), (2, 2), (1e-5, 1e-5), ("1.5m", 90), ("45 min", 2700), ("1H30M", 5400)],
)
def test_durations(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize("written", ["0", "-5", "soon", "1h30", "", "5ms", float("nan")])
def test_bad_durations(written):
    with pytest.raises(InputError, match="--max-time"):
        parse_duration(written)
