import pytest

from npubench.matrix.case import Case
from npubench.matrix.keys import COMPILER_KEYS, KEYS, Key
from npubench.matrix.spelling import Switch
from npubench.npu.dtypes import DType
from npubench.toolchains.iree_amd_aie.pass_pipeline import PipelineError, read_pipeline
from npubench.toolchains.iree_amd_aie.printing import whole_pipeline
from npubench.toolchains.iree_amd_aie.strategies import why_impossible, with_strategies
from npubench.toolchains.iree_amd_aie.unregistered import without_dispensable
from npubench.workloads.operations import Matmul
from npubench.workloads.workload import from_operation
from tests.toolchains.iree_amd_aie.stand_in import pipeline_of

CONVERT = "iree-amdaie-convert-to-dma{{pack-transpose-on-source={} unpack-transpose-on-source={}}},"
COMPOSE = "iree-amdaie-dma-composition{only-zero-stride-on-outer-dim=true},"
CHAIN, FOLD = "iree-amdaie-insert-dma-bd-chain,", "iree-amdaie-fold-dma-waits,"
AS_IS = CONVERT.format("false", "true")


def expected(middle):
    return (
        "builtin.module(hal.executable(hal.executable.variant(builtin.module("
        "func.func(iree-codegen-type-propagation),"
        "iree-amdaie-lowering-strategy{num-cols=2 num-rows=2 target-device=npu1_4col},"
        "canonicalize{  max-iterations=10 region-simplify=normal top-down=true},"
        f"{middle}aie.device(cse,amdaie-assign-buffer-addresses,amdaie-localize-locks),"
        "convert-vector-to-llvm{enable-amx=false},convert-arith-to-llvm{index-bitwidth=0}),"
        "iree-amdaie-lower-workgroup-count)))"
    )


@pytest.mark.parametrize(
    ("key", "value", "middle"),
    [
        ("pack_transpose", "source", CONVERT.format("true", "true") + COMPOSE + CHAIN + FOLD),
        ("pack_transpose", "target", AS_IS + COMPOSE + CHAIN + FOLD),
        ("unpack_transpose", "source", AS_IS + COMPOSE + CHAIN + FOLD),
        ("unpack_transpose", "target", CONVERT.format("false", "false") + COMPOSE + CHAIN + FOLD),
        ("subsumption", False, AS_IS + CHAIN + FOLD),
        ("chain_bds", False, AS_IS + COMPOSE + FOLD),
        ("fold_waits", False, AS_IS + COMPOSE + CHAIN),
        *((key, True, AS_IS + COMPOSE + CHAIN + FOLD) for key in ("subsumption", "chain_bds")),
        ("fold_waits", True, AS_IS + COMPOSE + CHAIN + FOLD),
    ],
)
def test_the_exact_pipeline_of_each_key(key, value, middle):
    printed = f"a warning\nUsing AMDAIE pass pipeline:\n{pipeline_of({})}\nRunning: opt(x)\n"
    edited = with_strategies(without_dispensable(read_pipeline(printed)), {key: value})
    assert str(edited) == expected(middle)


@pytest.mark.parametrize(
    ("rename", "asked", "named"),
    [
        (("dma-composition", "x"), {"subsumption": False}, "no pass iree-amdaie-dma-composition"),
        (("fold-dma-waits", "fold-dma-waits-2"), {"fold_waits": True}, "no pass .*fold-dma-waits"),
        (("{pack-", "{in-"), {"pack_transpose": "source"}, "no option pack-transpose-on-source"),
    ],
)
def test_what_is_missing_is_named(rename, asked, named):
    with pytest.raises(PipelineError, match=named):
        with_strategies(read_pipeline(pipeline_of({"rename": rename})), asked)


@pytest.mark.parametrize(
    "text",
    [
        'builtin.module(a{x={1,2} y="})"},b),c',
        'hal.executable.variant(\n  builtin.module(\n a{x={1,2} y="})"},\n b\n ),\n c\n)\n',
        "builtin.module(hal.executable(hal.executable.variant("
        'builtin.module(a{x={1,2} y="})"},b),c)))',
    ],
)
def test_any_nesting_and_layout_is_read(text):
    inner = 'builtin.module(a{x={1,2} y="})"},b),c'
    nested = f"builtin.module(hal.executable(hal.executable.variant({inner})))"
    assert str(read_pipeline(text)) == nested


@pytest.mark.parametrize("text", ["", "hello", "a(b", "a(b{c)", "a(b,)", "a(" * 5000])
def test_other_text_is_refused(text):
    with pytest.raises(PipelineError):
        read_pipeline(text)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_cut_pipeline_takes_only_its_rest_from_that_for_convolutions(ending):
    """With --iree-amdaie-reprogram-dmas, two passes have the option."""
    lines = [
        "Using AMDAIE pass pipeline:",
        "builtin.module(a{x=1},address{alloc-scheme=unknown data value for option",
        "UNREACHABLE executed",
        "Using AMDAIE pass pipeline:",
        "builtin.module(a{x=2},address{alloc-scheme=sequential},b,"
        "aie.device(addresses{alloc-scheme=sequential y=3})),c",
        "error: no convolution",
    ]
    whole = "builtin.module(a{x=1},address,b,aie.device(addresses{y=3})),c"
    assert whole_pipeline(ending.join(lines)) == read_pipeline(whole)
    with pytest.raises(PipelineError, match=r"ends at alloc-scheme of address, .*Passes\.td"):
        whole_pipeline(ending.join(lines[:3]))


def test_a_new_key_of_our_compiler_is_refused_unless_it_has_its_default(monkeypatch):
    for table in (KEYS, COMPILER_KEYS):
        monkeypatch.setitem(table, "prefetch", Key("prefetch", Switch(), default=False))
    workload = from_operation(Matmul(64, 64, 64, DType.I8, DType.I32))
    assert "follow prefetch = true" in why_impossible(Case(workload, {"prefetch": True}))
    assert why_impossible(Case(workload, {"prefetch": False})) is None
