"""Follows CONTRIBUTING.md in a copy of the package."""

import re
import shutil
from pathlib import Path

import numfuse
from tests.support.processes import output_of

ROOT = Path(__file__).parents[2]


def test_the_op_and_the_pass_work_as_written(tmp_path, monkeypatch):
    shutil.copytree(Path(numfuse.__file__).parent, tmp_path / "python/numfuse")
    for helpers in ("tests/support", "tests/passes"):
        shutil.copytree(ROOT / helpers, tmp_path / helpers)
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    files = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", guide, re.DOTALL))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for name, old, new in re.findall(r"```diff\n--- (\S+)\n (.*\n)\+(.*\n)```", guide):
        before, found, after = (tmp_path / name).read_text().partition(old)
        assert found, f"{name} has no line {old}"
        (tmp_path / name).write_text(before + old + new + after)
    for name in ("TEST_TOTAL_SHARDS", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    pytest = "-m", "pytest", "-q", "-o", "pythonpath=python .", "--import-mode=importlib"
    assert "7 passed" in output_of(*pytest, *(name for name in files if name.startswith("tests")))
