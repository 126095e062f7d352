"""Each folder of numfuse imports only the folders that its BUILD file depends on.

Bazel checks those dependencies against visibility, but not the imports against them.
"""

import ast
import graphlib
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "python/numfuse"
FOLDERS = sorted(build.parent.name for build in PACKAGE.glob("*/BUILD"))


def imported_modules(path, nodes=ast.walk):
    for node in nodes(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS)
def test_imports_follow_the_build_file(folder):
    dependencies = re.findall(r'"//python/numfuse/(\w+)"', (PACKAGE / folder / "BUILD").read_text())
    allowed = {folder, "_native", "flags", "originals", *dependencies}
    undeclared = [
        f"{path.relative_to(PACKAGE)} imports {module}"
        for path in (PACKAGE / folder).rglob("*.py")
        for module in imported_modules(path)
        if module.startswith("numfuse.") and module.split(".")[1] not in allowed
    ]
    assert not undeclared


def test_no_modules_import_each_other_as_they_load():
    names = {
        path: path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py")
    }
    paths = {".".join(name.parts).removesuffix(".__init__"): path for path, name in names.items()}
    graph = {
        name: {
            target if target in paths else target.rpartition(".")[0]
            for target in imported_modules(path, ast.iter_child_nodes)
        }
        - {name, "numfuse"}
        for name, path in paths.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("numfuse.hlo.ir") < order.index("numfuse.jit.compilation")
