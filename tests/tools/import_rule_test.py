"""Each folder of numfuse imports only the folders that its BUILD file depends on.

Bazel checks those dependencies against visibility, but not the imports against them.
"""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "python/numfuse"
FOLDERS = sorted(build.parent.name for build in PACKAGE.glob("*/BUILD"))


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS)
def test_imports_follow_the_build_file(folder):
    dependencies = re.findall(r'"//python/numfuse/(\w+)"', (PACKAGE / folder / "BUILD").read_text())
    allowed = {folder, "_native", "flags", *dependencies}
    undeclared = [
        f"{path.relative_to(PACKAGE)} imports {module}"
        for path in (PACKAGE / folder).rglob("*.py")
        for module in imported_modules(path)
        if module.startswith("numfuse.") and module.split(".")[1] not in allowed
    ]
    assert not undeclared
