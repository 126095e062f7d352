"""The example and the benchmarks do what they say."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import numfuse as nf
from benchmarks import gradients_agreement, gradients_programs
from benchmarks.programs import select_programs


def test_the_fit_recovers_the_parameters(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/fit_pde.py"), run_name="__main__")
    assert "fitted" in capsys.readouterr().out


def test_a_program_agrees_with_jax():
    pytest.importorskip("jax")
    (program,) = select_programs(["nbody_forces"])
    method, error = gradients_agreement.compare(program, "tiny")
    assert method == "jax.grad" and error < 1e-12


def test_a_benchmark_has_the_right_gradient():
    loss, make = gradients_programs.PROGRAMS["curve_fit"]
    nf.check_grads(loss, make(np.random.default_rng(0)))
