"""What a build with --config=dbg adds catches a compiler that has gone wrong."""

from dataclasses import replace

import numpy as np
import pytest

import numfuse as nf
from numfuse import _native
from numfuse.backends.cpu import bounds
from numfuse.hlo.verifier import InvalidModule
from numfuse.passes import pipeline
from tests.support.compare import assert_same


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setattr(bounds, "ARE_CHECKED", True)


def without_checks(module):
    ops = tuple(op for op in module.body.ops if op.opcode != "check")
    return replace(module, body=replace(module.body, ops=ops))


def gather(a, i):
    return a[i]


def scatter(a, i):
    a[i] = 1


def accumulate(a, i):
    np.add.at(a, i, 1)


@pytest.mark.parametrize(
    ("function", "count"), [(gather, 1), (gather, 200_000), (scatter, 200_000), (accumulate, 1)]
)
def test_an_access_outside_its_buffer_stops_the_call(function, count):
    memory, i = np.zeros(30, np.int64), np.zeros(count, np.int64)
    with nf.register_pass(without_checks, stage="before_optimizations"):
        compiled = nf.jit(function, strict=True)
        for i[-1] in (-10, 9):
            compiled(memory[10:20][::-1], i)
        for i[-1] in (-11, 10):
            with pytest.raises(SystemError, match="outside an array"):
                compiled(memory[10:20][::-1], i)
    assert not memory[:10].any() and not memory[20:].any()


def test_sound_code_passes():
    def smooth(u, mask):
        for _ in range(3):
            u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
        return u[mask].max(), u.T[::-1] * 2, u[:0] + 1

    u = np.arange(70.0 * 900).reshape(70, 900) % 17
    assert assert_same(smooth, u, u > 3) is None


def test_a_pass_that_breaks_the_module_is_named(monkeypatch):
    def reverse(module):
        return replace(module, body=replace(module.body, ops=module.body.ops[::-1]))

    debug_info = nf.build_info() | {"debug": True}
    monkeypatch.setattr(_native, "build_info", lambda: debug_info)
    monkeypatch.setattr(pipeline, "PIPELINE", (reverse,))
    with pytest.raises(InvalidModule, match="after the pass reverse"):
        nf.jit(lambda x: x + 1).compiler_ir(np.ones(3), stage="optimized_hlo")
