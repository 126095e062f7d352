from pathlib import Path

import numpy as np
import pytest

from tools.supported_table import render


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the table lists functions of NumPy 2.2")
def test_the_table_of_what_compiles_is_current():
    written = (Path(__file__).parents[2] / "docs" / "supported.md").read_text()
    assert written == render(), "run: python tools/supported_table.py > docs/supported.md"
