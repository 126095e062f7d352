"""The examples in the manual's pages run."""

import re
from pathlib import Path

import pytest

from tests.support.processes import output_of


@pytest.mark.parametrize("page", ["flags", "caching", "debugging", "python", "conv2d", "hlo"])
def test_examples(page, tmp_path):
    text = (Path(__file__).parents[2] / f"docs/{page}.md").read_text()
    script = tmp_path / "example.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)) + "print('end')")
    assert output_of("-W", "error", script).endswith("end")
