import runpy
from pathlib import Path


def test_the_quickstart_checks_its_result(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/quickstart.py"), run_name="__main__")
    assert "results are identical" in capsys.readouterr().out
