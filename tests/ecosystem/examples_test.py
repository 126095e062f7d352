"""Each example checks its own result against NumPy's."""

import importlib

import pytest


@pytest.mark.parametrize("name", ["american_option", "magnetic_pendulum", "sequence_alignment"])
def test_example(name, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    importlib.import_module(f"examples.{name}").main()
    assert "as in NumPy" in capsys.readouterr().out
