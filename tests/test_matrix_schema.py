import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from ci.matrix_schema import schema
from npubench.errors import InputError
from npubench.matrix.reading import read_matrix

FOLDER = Path(__file__).parents[1] / "matrix_configs"
SCHEMA = json.loads((FOLDER / "matrix.schema.json").read_text())
VALUES = {
    "shape": ["8x8x8", "8 X 8 \N{MULTIPLICATION SIGN} 8", 1024, "8x0x8", "8x", 0, "big", 1.5],
    "tile": ["8x8x8", ["8x8x8", "16*16*16"], "8x8", 8, []],
    "dtype": ["BF16", "bfloat16", ["i8", "int32"], "f16", 8],
    "device": ["Phoenix", "npu1_4col", "strix halo", "npu2"],
    "subsumption": [True, "ON", [0, 1], "maybe", 2],
    "kernel_repeats": [0, "3", -1],
    "depth_ab": [1, 0, "two"],
    "outer_dims_perm": ["1,0", "1;0"],
    "tiel": ["8x8x8"],
}


def test_the_committed_schema_is_current():
    Draft7Validator.check_schema(SCHEMA)
    assert schema() == SCHEMA, "run: python ci/matrix_schema.py > matrix_configs/matrix.schema.json"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_the_built_in_matrices_follow_it(path):
    Draft7Validator(SCHEMA).validate(tomllib.loads(path.read_text()))


@pytest.mark.parametrize(("key", "value"), [(k, v) for k, values in VALUES.items() for v in values])
def test_it_accepts_what_the_reader_accepts(key, value):
    document = {"workload": [{key: value}]}
    try:
        read_matrix(document, {})
    except InputError:
        assert not Draft7Validator(SCHEMA).is_valid(document)
    else:
        assert Draft7Validator(SCHEMA).is_valid(document)
