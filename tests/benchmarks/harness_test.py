"""Choosing programs, running them in a process of their own, and reporting what went wrong."""

import ast
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from benchmarks import calls, compare, programs
from benchmarks.checking import leaves, mismatch
from benchmarks.isolation import BLAS_OVERRIDES, run_python
from benchmarks.measure import MIN_REPEATS, Job, last_exception, measure, measure_here, time_calls
from benchmarks.programs import Program, all_programs, discrete, select_programs
from benchmarks.single_calls import CALLS, LAYOUTS, operands


def job(tool, folder):
    return Job("crc32", tool, "tiny", 0.0, str(folder / "numpy.npz"))


def test_names_are_unique_and_select_programs_or_families():
    names = [program.name for program in all_programs()] + list(programs.FAMILIES)
    assert len(set(names)) == len(names)
    chosen = [program.name for program in select_programs(["sweeps", "crc32", "recursive_blur"])]
    assert chosen == ["adi_diffusion", "recursive_blur", "envelope_follower", "crc32"]


@pytest.mark.parametrize("program", all_programs(), ids=lambda program: program.name)
def test_program_is_repeatable_has_content_and_has_a_numba_port(program):
    with np.errstate(all="raise", under="ignore"):
        first, second = (program.function(*program.arguments("tiny")) for _ in range(2))
    assert mismatch(first, second, program.rtol) == ""
    assert all(np.any(np.isfinite(leaf) & (leaf != 0)) for leaf in leaves(first))
    # Read, not imported: Numba is optional, and compiling every port takes minutes.
    ports = Path(programs.__file__).with_name(f"{program.family}_numba.py").read_text()
    assert program.name in [getattr(node, "name", None) for node in ast.parse(ports).body]


def test_crc32_is_the_standard_checksum():
    [message] = discrete.crc32_args(0.002)
    assert discrete.crc32(message) == zlib.crc32(message)


def test_child_has_no_blas_overrides_and_listing_imports_no_peer(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "256")
    code = (
        "import os, sys, benchmarks.compare, benchmarks.programs as p; p.all_programs();"
        f"print(os.environ.keys() & {BLAS_OVERRIDES}, sys.modules.keys() & ['numba', 'jax'],"
        "os.listdir(os.environ['NUMFUSE_CACHE_DIR']))"
    )
    assert run_python("-c", code, capture_output=True).stdout == "set() set() []\n"


def test_every_timed_call_gets_fresh_arguments():
    counter = iter(range(100))
    times, first, last = time_calls(lambda n: n, lambda: (next(counter),), budget_s=0.0)
    assert (len(times), first, last) == (1 + MIN_REPEATS, 0, MIN_REPEATS)


def test_compare_writes_json_and_shows_a_missing_port_as_absent(tmp_path, capsys):
    path = tmp_path / "out.json"
    status = compare.main(
        ["--only=crc32", "--tools=jax", "--size=tiny", "--budget=0", f"--json={path}"]
    )
    [record] = json.loads(path.read_text())["programs"]
    assert status == 0
    assert record["tools"]["numpy"]["status"] == "ok"
    assert record["tools"]["jax"]["detail"] == "no port"
    assert "absent" in capsys.readouterr().out


def test_wrong_result_has_no_time(tmp_path, monkeypatch):
    np.savez(tmp_path / "numpy.npz", 7)
    monkeypatch.setattr(Program, "port", lambda self, peer: lambda message: 8)
    result = measure_here(job("numba", tmp_path))
    assert (result.status, result.best_s) == ("wrong", None)


def test_exception_and_timeout_are_reported(tmp_path):
    failed = measure(job("numpy", tmp_path / "missing"), limit_s=300)
    assert failed.status == "failed" and failed.detail.startswith("FileNotFoundError")
    assert measure(job("numpy", tmp_path), limit_s=0).status == "timeout"


def test_last_exception_keeps_a_message_of_several_lines():
    trace = 'Traceback (most recent call last):\n  File "a.py"\n    f()\n'
    text = f"{trace}KeyError: 1\n\n{trace}Refused: f\n  line 3: reason\n"
    assert last_exception(text) == "Refused: f line 3: reason"


@pytest.mark.parametrize("option", ["--only=bogus", "--tools=bogus"])
def test_unknown_names_are_refused(option, capsys):
    with pytest.raises(SystemExit):
        compare.main([option])
    assert "is named bogus" in capsys.readouterr().err


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CALLS)
def test_operands_suit_their_call(name, layout):
    arguments = operands(CALLS[name], layout, 1024, "float32")
    assert max(array.size for array in arguments) == 1024
    assert {array.flags.c_contiguous for array in arguments} == {layout == "contiguous"}
    assert np.isfinite(CALLS[name].function(*arguments)).all()


def test_single_call_with_a_wrong_result_has_no_time(monkeypatch):
    monkeypatch.setattr(calls, "compiled", lambda function: np.exp2)
    timing = calls.time_call(CALLS["exp"], "strided", 8, "float64", budget_s=0.0)
    assert "relative error" in timing.problem and timing.speedup is None
