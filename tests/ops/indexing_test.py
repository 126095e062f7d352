import numpy as np
import pytest

from tests.ops.samples import LAYOUTS, numbers
from tests.support.compare import assert_each, assert_expressions

BASIC_KEYS = """
    1
    -1, 2
    1, 2, -3
    1, 2, 3, ...
    ...
    ()
    :, None, 1
    ..., ::2
    ::-1, 1:, :-1
    2:0:-1, -100:100, 4:1:-2
    5:, 3:1
    k
    -k, k:, :k
    ::k, ::-k
    i[0], i[1]:
    i[2]:i[0], :i[1], i[0]::-1
    :, ::i[0]
"""
ADVANCED_KEYS = """
    i
    [0, 2, 0]
    :, i
    ..., i
    i, i
    i, :, i
    :, i, i
    1, :, i
    :, 1, i
    i[:, None], i
    i[:, None], ::2, i
    :, j
    j.T, 1
    j.T, j.T, j.T
    i, None, i
    i, ..., None, 0
    :, i, ..., i
    np.arange(3), i
    np.arange(3)[::-1], :, np.arange(1, 4)
    i.astype(np.int8)
    abs(i).astype(np.uint64)
    []
    np.ix_([0, 2], i, [4])
    a > 0
    a[..., 0] > 0
    :, a[0] > 0
    :, a[0, :, 0] > 0
    :, a[0, :, 0] > 0, 1:
    1, :, a[0, 0] > 0
    [True, False, True], [1, 2]
    a > 100
    np.nonzero(a > 0)
"""
KEYS = [key.strip() for key in (BASIC_KEYS + ADVANCED_KEYS).splitlines() if key.strip()]
INDICES = {"i": np.array([2, -1, 0]), "j": np.array([[0, 1, 2], [-3, 1, 1]]), "k": 2}


def test_reading(layout):
    a = layout(numbers((3, 4, 5)))
    assert_expressions([f"a[{key}]" for key in KEYS], a=a, **INDICES)


@pytest.mark.parametrize("layout", ["fortran", "reversed"], indirect=True)
@pytest.mark.parametrize("write", ["b[{0}] = 7", "b[{0}] += a[{0}]"])
def test_writing(layout, write):
    a = layout(numbers((3, 4, 5)))
    lines = [f"b = a.copy('K'); {write.format(key)}; b" for key in KEYS]
    assert_expressions(lines, a=a, **INDICES)


def test_written_values_broadcast_and_cast():
    assert_expressions(
        """
        b = a.copy(); b[:, 1] = [1, 2, 3]; b
        b = a.copy(); b[1] = a[None, None, 0]; b
        b = a.copy(); b[i] = a[0]; b
        b = a.copy(); b[a[:, 0] > 0] = a[1]; b
        b = a.copy(); b[:, a[0] > 0] = a[:, :1]; b
        b = a.copy(); b[a > 0] = a[0, :1]; b
        b = a.astype(int); b[0] = x; b[1, 1] = a[0, 0]; b[2] = a[2] * 3; b
        b = a.astype(bool); b[0] = x; b[1, :2] = (0, x); b
        b = a.copy(); b[1:] = b[:-1]; b[:, ::-1] += b; b
        b = a.copy(); b[np.array(1)][0] = 9; b
        b = a.copy(); b.flat[::5] = [1, 2]; b.flat[1] = x; b.flat[i] = 8; b
        a.flat[3], a.T.flat[2:7], a.flat[i], a.flat[i[1]]
        """,
        a=numbers((3, 4)),
        i=INDICES["i"],
        x=2.7,
    )


def test_zero_dimensions_and_empty_arrays():
    assert_expressions(
        """
        z[()], z[...], z[None], s[()], s[...], s[None]
        e[:, 1], e[::-1], e[e > 0], e[:, [0, 2]], e[[]], e.T[1], e.T[[9], []]
        """,
        z=np.array(2.5),
        s=np.float32(3),
        e=np.zeros((0, 3)),
    )


def test_writes_reach_overlapping_arguments():
    pool = numbers(12)
    assert_each("a += 1; a * b\na[:] = b; b[0]\na[[0, 1]] = b[[1, 0]]; b", a=pool[2:], b=pool[:-2])


def test_errors():
    assert_each(
        """
        a[3]
        a[0, -5]
        a[2**70]
        a[i[0] + 1]
        a[0, 0, 0]
        a[1.0]
        a[..., ...]
        a[::0]
        a[::i[2]]
        a[1.5:]
        a[i + 1]
        a[:, i - 4]
        a[a[0]]
        a[a[0] > 0]
        a[i, [0, 1]]
        a[:0][i]
        a[0] = 5; a[i * 2] = 1; 0
        a[0] = a[:, 0]; 0
        a[0, 0] = a[0]; 0
        a[a > 0] = a[0, :2]; 0
        a[a > 0] = a; 0
        a[0] = 1j; 0
        i[0] = a[0, 0] * np.nan; 0
        i[0] = 2**63; 0
        i.astype(np.int8)[0] = i[0] * 100; 0
        a[0] = 1; r[0] = 1; 0
        r += 1; 0
        a.diagonal()[0] = 1; 0
        """,
        raises=True,
        a=numbers((3, 4)),
        i=INDICES["i"],
        r=LAYOUTS["read_only"](numbers(3)),
    )
