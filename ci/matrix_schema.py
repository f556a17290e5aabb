"""Prints the JSON Schema of matrix files, from the keys that npubench declares.

python ci/matrix_schema.py > matrix_configs/matrix.schema.json
"""

import json
from dataclasses import fields

from npubench.compiler.options import Options
from npubench.matrix.keys import KEYS
from npubench.matrix.spelling import SWITCH_WORDS, TIMES, Choice, Number, Numbers, Real, Switch

MEANINGS = {
    "name": "a label for reports",
    "mlir": "an MLIR file that says what is computed, relative to this file",
    "function": "the function of that file to take",
    "retype": "the element type to benchmark that file in",
    "count": "how often the workload occurs in a model",
    "op": "what is computed",
    "shape": "MxNxK or BxMxNxK for a matmul; else the plain tensor's shape",
    "dtype": "the inputs' element type",
    "out_dtype": "a matmul's output type",
    "inner_tiles": "as in linalg.pack, such as 32x16",
    "inner_dims_pos": "the dimensions that are tiled, such as 0,1",
    "outer_dims_perm": "the order of the outer dimensions, such as 1,0",
    "padding_value": "what a pack puts where its tiles reach past the tensor",
    "pattern": "what a transfer visits in DRAM, as [offsets] [sizes] [strides] in elements",
    "l2_pattern": "what it visits in one fill of L2",
    "direction": "whether a transfer reads DRAM or writes it",
    "toolchain": "what builds the binaries",
    "flags": "more flags for iree-amd-aie",
    "pipeline": "a file with iree-amd-aie's pass pipeline",
    "xclbin": "an xclbin or PDI built elsewhere, relative to this file",
    "insts": "its control stream",
    "args": "its buffers in order, such as A,C,B; a number is an unused buffer's bytes",
    "block": "its cores' block, as MxNxK",
    "block_order": "how blocks lie in a tile",
    **{option.name: option.metadata["meaning"] for option in fields(Options)},
}


def any_spelling(words):
    """JSON Schema has no flag that ignores case."""

    def character(c):
        return "[ _-]" if c == "_" else f"[{c}{c.upper()}]" if c.isalpha() else c

    choices = "|".join("".join(map(character, word)) for word in words)
    return {"type": "string", "pattern": rf"^\s*({choices})\s*$"}


def value_schema(kind):
    if isinstance(kind, Switch):
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, any_spelling(SWITCH_WORDS)]}
    if isinstance(kind, Choice):
        return {"anyOf": [{"enum": list(kind.choices)}, any_spelling(kind.spellings())]}
    if isinstance(kind, Real):
        return {"type": ["number", "string"]}
    if not isinstance(kind, Number | Numbers):
        return {"type": "string"}
    whole = {"type": "integer", "minimum": kind.minimum}
    number = r"\s*[0-9]+\s*" if kind.minimum == 0 else r"\s*0*[1-9][0-9]*\s*"
    if isinstance(kind, Number):
        return {"anyOf": [whole, {"type": "string", "pattern": f"^{number}$"}]}
    more = f"{{{kind.length - 1}}}" if kind.length else "*"
    numbers = f"{number}([,X{TIMES}]{number}){more}"
    text = {"type": "string", "pattern": rf"^[\[(]?({numbers}){'' if kind.length else '?'}[\])]?$"}
    return text if kind.length else {"anyOf": [text, whole]}


def schema():
    properties = {}
    for name in KEYS:
        one = {"$ref": f"#/definitions/{name}"}
        sweep = {"type": "array", "items": one, "minItems": 1}
        properties[name] = {"description": MEANINGS[name], "anyOf": [one, sweep]}
    keys = {"$ref": "#/definitions/keys"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "npubench matrix",
        "type": "object",
        "properties": {
            "axes": keys,
            "workload": {"anyOf": [{"type": "array", "items": keys}, keys]},
        },
        "additionalProperties": False,
        "definitions": {
            "keys": {"type": "object", "properties": properties, "additionalProperties": False},
            **{name: value_schema(key.kind) for name, key in KEYS.items()},
        },
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
