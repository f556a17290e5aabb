"""Files as people type them and as Windows saves them: the right value, or the cause."""

import struct
from pathlib import Path

import pytest

from npubench.errors import InputError
from npubench.matrix.plan import plan
from npubench.matrix.reading import parse_assignments
from npubench.npu.stream_files import control_stream
from npubench.store.user_tables import read_table
from tests.npu.samples import stream_bytes

MATMUL = (Path(__file__).parent / "released/matmul.mlir").read_text()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.toml", '[axes]\ndtype =\xa0"i8"', r"""line 2.* in 'dtype =\\xa0"i8"'"""),
        ("m.toml", "[axes]\ndtype = “i8”", r"\\u201ci8\\u201d.*straight quotes"),
        ("m.toml", '[axes]\nmlir = "C:\\Users\\a.mlir"', "backslashes 'single ones'"),
        ("m.toml", f"[axes]\nl2_k = {'1' * 5000}", "not valid TOML"),
        ("m.toml", "a = " + "[" * 5000, "nest too deeply"),
        ("m.toml", "[axes]".encode("utf-16"), "it is UTF-16"),
        ("m.mlir", MATMUL.encode("utf-16"), "it is UTF-16"),
        ("m.mlir", MATMUL.replace("  return", "\xa0 return"), r"holds '\\xa0'"),
        ("m.mlir", f"```mlir\n{MATMUL}```", "line 1, .*holds '`'"),
    ],
    ids=lambda value: f"{value!a:.20}",
)
def test_what_cannot_be_seen_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=cause):
        plan(tmp_path / name, {})


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": "512x512x1,024"},
        {"shape": "512x512x8,192"},
        {"op": "copy", "shape": "4,096"},
        {"op": "transfer", "pattern": "[4,096] [1,024]"},
    ],
)
def test_a_thousands_separator_makes_no_further_dimension(keys):
    with pytest.raises(InputError, match="a comma separates numbers"):
        plan({"workload": [keys]}, {})


def test_a_thousands_separator_makes_no_sweep():
    with pytest.raises(InputError, match="write 1024"):
        parse_assignments(["l2_k=1,024"])
    assert parse_assignments(["l2_k=64,128"]) == {"l2_k": ["64", "128"]}


def test_hex_text_may_start_with_a_comment_in_any_language():
    stream = stream_bytes("copy_4k_npu1_mlir-aie")
    words = "".join(f"{word:08x}\n" for (word,) in struct.iter_unpack("<I", stream))
    assert control_stream(f"# écrit à la main\n{words}".encode()) == stream


@pytest.mark.parametrize(
    ("cell", "samples"),
    [
        ("310,25", [310.25]),
        ("[310,25 312,5]", [310.25, 312.5]),
        ('"310,25; 312,5"', [310.25, 312.5]),
        ("1.310,25", [1310.25]),
        ("[310.25, 312.5]", [310.25, 312.5]),
        ("[310.25,312.5]", [310.25, 312.5]),
    ],
)
def test_samples_may_have_decimal_commas(tmp_path, cell, samples):
    (tmp_path / "t.csv").write_text(f"case_id;latency_us;samples_us\na;310,25;{cell}\n")
    assert list(read_table(tmp_path / "t.csv").rows["samples_us"][0]) == samples
