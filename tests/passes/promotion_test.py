import numpy as np
import pytest

from tests.passes.checking import through_passes

ARGUMENTS = {"a": np.arange(16.0).reshape(4, 4), "b": np.arange(4.0) - 9, "k": np.array([2])}


@pytest.mark.parametrize(
    "source",
    [
        "t = np.stack([a, a * 2, a.T]); return (t[0] * t[2]).sum() + t[1, 2, 3]",
        "t = np.concatenate([b, b * 2]); return t[1:3] @ t[5:7]",
        "t = a.copy(); return (t[1:] * t[:-1]).sum()",
        "t = a.copy(); a[1:] = t[:-1]",
        "t = 1 / (a + 1); np.fill_diagonal(t, 0); return (t * a).sum()",
        "t = a * 2; t[0] = 0; t[:, -1] = b[1]; t[1:3, 1:3] = 7; a[:] = t",
        "t = np.zeros(4); t[k[0]] = 5; b += t",
        "t = np.array([b[0], b[1] * 2, 1.0, b[3]]); b += t",
        "t = b.copy()\nfor i in range(40):\n    a[i % 4] += t[i % 3]",
    ],
)
def test_the_temporary_needs_no_memory(source):
    assert "alloc" not in through_passes(source, **ARGUMENTS).body.opcodes


@pytest.mark.parametrize(
    "source",
    [
        "t = np.stack([b, b * 2]); return (t * t).sum()",
        "t = a * 2; t[::2] = 0; return t.sum()",
        "t = a * 2; t[0] = 0; return t",
        "t = a * 2; t[k] = 0; return t[2].sum()",
        "t = b * 2\nif k[0]:\n    t[0] = 1\nreturn t.sum()",
        "t = a.T.copy()\nfor i in range(40):\n    b += t[i % 4]",
    ],
)
def test_memory_stays_where_it_is_needed_or_faster(source):
    assert "alloc" in through_passes(source, **ARGUMENTS).body.opcodes
