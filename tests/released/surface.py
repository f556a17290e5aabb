"""What programs may rely on. At a release: python -m tests.released.surface COMMIT

That writes COMMIT.json beside this file. Leave the files of earlier releases alone.
"""

import inspect
import json
import sys
from pathlib import Path

from typer.main import get_command

import npubench
from npubench.cli import app
from npubench.matrix.keys import KEYS
from npubench.matrix.plan import plan
from npubench.matrix.spelling import Choice
from npubench.store.row import SCHEMA
from npubench.testing import plugin

FOLDER = Path(__file__).parent
WORKLOADS = {
    "matmul": {"shape": "64x128x256"},
    "matmul, every key": {
        **{"op": "matmul", "shape": "2x64x64x64", "dtype": "int8", "out_dtype": "i16"},
        **{"name": "é", "device": "strix", "grid": "2x2", "tile": "32x32x32", "l2_m": 64},
        **{"l2_n": 64, "l2_k": 32, "a_layout": "col", "b_layout": "tiled", "c_layout": "tiled"},
        **{"pack_transpose": "auto", "unpack_transpose": "target", "stride_transfer": "on"},
        **{"subsumption": False, "fold_waits": False, "chain_bds": True, "depth_ab": 1},
        **{"depth_c": 1, "distribution": "blocked", "l2_layout": "xor", "kernel": "scalar"},
        **{"kernel_repeats": 0, "toolchain": "builtin"},
    },
    "pack": {"shape": "64x64", "inner_tiles": "8x8"},
    "unpack": {
        **{"op": "unpack", "shape": "64x32", "inner_tiles": "8", "inner_dims_pos": "0"},
        **{"outer_dims_perm": "1,0", "dtype": "bf16", "columns": 2},
    },
    "copy": {"op": "copy", "shape": "1024"},
    "file": {"mlir": str(FOLDER / "matmul.mlir"), "subsumption": False},
}


def surface():
    """Facts by name. A later release may have more, and must have these."""
    return dict([*_commands(), *_functions(), *_keys(), *_columns(), *_cases(), *_pytest()])


def _commands():
    for name, command in get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for place, argument in enumerate(arguments, 1):
            yield f"npubench {name}, argument {place}", _usage(argument)
        for option in (p for p in command.params if p not in arguments):
            yield from ((f"npubench {name} {flag}", _usage(option)) for flag in option.opts)


def _usage(parameter):
    if getattr(parameter, "is_flag", False):
        return "switch"
    many = "many" if parameter.multiple or parameter.nargs != 1 else "one"
    return f"{many}, required" if parameter.required else f"{many}, {_default(parameter.default)}"


def _default(value):
    return "no default" if value in (None, ()) else f"default {value}"


def _functions():
    for name in npubench.__all__:
        parameters = inspect.signature(getattr(npubench, name)).parameters.values()
        for place, p in enumerate(parameters, 1):
            position = "keyword" if p.kind is p.KEYWORD_ONLY else f"argument {place}"
            yield f"npubench.{name}({p.name})", f"{position}, {_default(p.default)}"


def _keys():
    for name, key in KEYS.items():
        yield f"key {name}", key.kind.cell_type.__name__
        if isinstance(key.kind, Choice):
            for spelling, choice in key.kind.spellings().items():
                yield f"key {name} = {spelling}", str(choice)


def _columns():
    return ((f"column {column.name}", str(column.type)) for column in SCHEMA)


def _cases():
    for name, keys in WORKLOADS.items():
        (group,) = plan({"workload": [keys]}, {})
        yield f"case {name}", f"{group.cases[0].case_id}: {group.cases[0].title}"


def _pytest():
    class Options(list):
        def getgroup(self, _):
            return self

        def addoption(self, flag, **settings):
            self.append((f"pytest {flag}", settings.get("action", "store")))

    plugin.pytest_addoption(options := Options())
    fixtures = (name for name in vars(plugin) if name.startswith("npu_"))
    return [*options, *((f"pytest {name}", "fixture") for name in fixtures)]


if __name__ == "__main__":
    (FOLDER / f"{sys.argv[1]}.json").write_text(json.dumps(surface(), indent=0) + "\n")
