"""Limits that keep a new operation or device from touching many files."""

import ast
from pathlib import Path

from npubench.npu.device import DEVICES
from npubench.workloads.operations import OPERATIONS

SOURCE = Path(__file__).parents[1] / "harness/npubench"
TREES = {
    path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text("utf-8"))
    for path in SOURCE.rglob("*.py")
}
OPS = {*OPERATIONS, "dispatch"}
CLASSES = {"Dispatch", *(kind.__name__ for kind in OPERATIONS.values())}


def constants(node):
    return {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}


def names(node):
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def asks_for_the_operation(node):
    is_type_test = isinstance(node, ast.Call) and "isinstance" in names(node.func)
    is_question = is_type_test or isinstance(node, ast.Compare | ast.pattern)
    return is_question and bool(constants(node) & OPS or names(node) & CLASSES)


def test_few_files_ask_which_operation_they_have():
    asking = [n for n, tree in TREES.items() if any(map(asks_for_the_operation, ast.walk(tree)))]
    # There, pack and unpack are instructions of the cores.
    asking = [name for name in asking if not name.startswith("simulator/processor/")]
    assert "toolchains/prebuilt.py" in asking
    assert len(asking) <= 5, asking


def test_only_the_table_of_devices_names_one():
    naming = [name for name, tree in TREES.items() if DEVICES.keys() & constants(tree)]
    assert naming == ["npu/device.py"]
