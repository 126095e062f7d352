"""Every benchmark program compiles whole and behaves as it does in NumPy."""

import numpy as np
import pytest

import numfuse as nf
from benchmarks.checking import leaves, mismatch
from benchmarks.programs import all_programs


def arrays(arguments):
    return [argument for argument in arguments if isinstance(argument, np.ndarray)]


def returned_arguments(result, arguments):
    return [[leaf is array for array in arrays(arguments)] for leaf in leaves(result)]


@pytest.mark.parametrize("program", all_programs(), ids=lambda p: f"{p.family}-{p.name}")
def test_program_compiles_and_matches_numpy(program):
    ours, theirs = program.arguments("tiny"), program.arguments("tiny")
    want = program.function(*theirs)
    got = nf.jit(program.function, strict=True)(*ours)
    assert mismatch(got, want, program.rtol) == ""
    assert mismatch(arrays(ours), arrays(theirs), program.rtol) == ""
    assert list(map(type, leaves(got))) == list(map(type, leaves(want)))
    assert returned_arguments(got, ours) == returned_arguments(want, theirs)
