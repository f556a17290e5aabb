"""An editable install hides whatever the wheel would leave out."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SETUPTOOLS = PYPROJECT["tool"]["setuptools"]
SOURCES = [ROOT / "harness/npubench", ROOT / "kernels", ROOT / "matrix_configs"]
FILES = {
    path
    for source in SOURCES
    for path in source.rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
}
# From the system's XRT, from the extra `dask`, and from whoever loads the pytest plug-in.
OPTIONAL = {"pyxrt", "distributed", "dask", "pytest"}


def folder_of(package):
    mapped = SETUPTOOLS["package-dir"].get(package)
    return ROOT / (mapped or f"harness/{package.replace('.', '/')}")


def test_every_file_ships():
    patterns = ["*.py", *SETUPTOOLS["package-data"]["*"]]
    folders = map(folder_of, SETUPTOOLS["packages"])
    shipped = {path for folder in folders for pattern in patterns for path in folder.glob(pattern)}
    assert FILES - shipped == set()


def test_every_import_is_a_dependency():
    imported = set()
    for path in (path for path in FILES if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
                imported.add(module.partition(".")[0])
    declared = {re.split("[<>=!]", line)[0] for line in PYPROJECT["project"]["dependencies"]}
    providers = packages_distributions()
    missing = {
        module
        for module in imported - set(sys.stdlib_module_names) - OPTIONAL - {"npubench"}
        if not declared & {name.lower().replace("_", "-") for name in providers[module]}
    }
    assert missing == set()
