"""The examples in the manual's pages run."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.processes import output_of

ROOT = Path(__file__).parents[2]
# These pages need more than Python, or have a test of their own.
ELSEWHERE = {"adding_an_op", "gpu", "ir"}
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text() and page.stem not in ELSEWHERE
]
NEEDS = {"dask": ["distributed"], "libraries": ["scipy", "xarray", "threadpoolctl"]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, tmp_path, monkeypatch):
    for package in NEEDS.get(page.stem, ()):
        if not find_spec(package):
            pytest.skip(f"{package} is not installed")
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    script = tmp_path / "example.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)) + "print('end')")
    assert output_of("-W", "error", script).endswith("end")
