"""Reads, checks and passes."""

import collections
import ctypes
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numfuse import _native
from tests.bindings.native_code import (
    F8,
    FALLBACK,
    array_step,
    bits,
    dispatcher,
    make_entry,
    python_entry,
)


def passes(step, *args):
    return make_entry(len(args), steps=[step]).first_failure(args, {}) is None


def reader(step):
    return dispatcher(python_entry(lambda *_: [], 1, steps=[step], result=("register", 1)))


def slots(step, value, count):
    seen = []
    entry = python_entry(lambda _, args: seen.extend(args[:count]) or [], 1, steps=[step])
    assert dispatcher(entry)(value) is None
    return seen


def test_attributes_are_read_afresh():
    read = reader(("attr", 0, "x"))
    for holder in types.SimpleNamespace(), types.ModuleType("module"):
        assert read(holder) == FALLBACK
        holder.x = 1
        assert read(holder) == 1
        holder.x = 2
        assert read(holder) == 2


def test_a_modules_own_getattr_is_used():
    module = types.ModuleType("module")
    module.__getattr__ = str.upper
    assert reader(("attr", 0, "x"))(module) == "X"


def test_a_read_does_not_swallow_ctrl_c():
    class Holder:
        @property
        def x(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reader(("attr", 0, "x"))(Holder())


def test_items():
    read = reader(("item", 0, 1))
    assert [read(x) for x in ("ab", [3, 4], {1: 5}, collections.Counter([1]))] == ["b", 4, 5, 1]
    default = collections.defaultdict(list)
    assert [read(x) for x in ([3], {}, default, None)] == [FALLBACK] * 4
    assert not default


def test_a_global_shadows_a_builtin():
    namespace = {}
    function = eval("lambda: len", namespace)
    read = reader(("global", 0, "len"))
    assert read(function) is len
    namespace["len"] = 3
    assert read(function) == 3
    assert read(print) == reader(("global", 0, "absent"))(function) == FALLBACK


def test_cells():
    def function():
        return late

    read = reader(("cell", 0, 0))
    assert read(function) == FALLBACK
    late = 4
    assert read(function) == 4
    assert read(lambda: 0) == read(3) == reader(("cell", 0, 1))(function) == FALLBACK


def test_constant_and_type_of():
    assert reader(("constant", 7))(None) == 7
    assert reader(("type_of", 0))(1.5) is float


def test_registers_are_released_after_a_hit_and_a_miss():
    value = object()
    steps = [("constant", value), ("is", 0, None)]
    call = dispatcher(python_entry(lambda *_: [], 1, steps=steps))
    before = sys.getrefcount(value)
    assert (call(None), call(value)) == (None, FALLBACK)
    assert sys.getrefcount(value) == before


def test_identity_and_type_checks():
    a, b = [], []
    assert passes(("is", 0, a), a) and not passes(("is", 0, a), b)
    assert passes(("same", 0, 1), a, a) and not passes(("same", 0, 1), a, b)
    assert passes(("distinct", 0, 1), a, b) and not passes(("distinct", 0, 1), a, a)
    assert passes(("type", 0, int), 1) and not passes(("type", 0, int), True)


DISTINCT_VALUES = """[
    1, True, 1.0, np.int64(1), 10**30, float("0"), float("-0"), float("nan"), complex(0, 0.0),
    complex(0, -0.0), np.float32(0), np.float32(-0.0), np.float32("nan"), np.float64(0), None,
    "a" * 5000, (1,), (1.0,), (1, (float("nan"),)), slice(1), slice(1.0), np.dtype(">f8"),
]"""


def test_equal_tells_apart_whatever_a_program_can():
    for i, first in enumerate(eval(DISTINCT_VALUES)):
        for j, second in enumerate(eval(DISTINCT_VALUES)):
            assert passes(("equal", 0, first), second) == (i == j), (first, second)


def test_length_and_keys():
    assert passes(("length", 0, 2), [1, 2])
    assert not passes(("length", 0, 2), [1]) and not passes(("length", 0, 2), 2)
    step = ("keys", 0, ("a", 1))
    assert passes(step, {"a": 0, 1: 0})
    for other in {1: 0, "a": 0}, {"a": 0}, {"a": 0, 1.0: 0}, ["a", 1]:
        assert not passes(step, other)
    ordered = collections.OrderedDict({"a": 0, 1: 0})
    assert passes(step, ordered)
    ordered.move_to_end("a")
    assert not passes(step, ordered)


def test_holds_follows_a_key_that_moves():
    entry = make_entry(1, steps=[("holds", 0, "key", len)])
    same_text = "".join(["k", "ey"])
    for table in {"a": 1, "key": len}, {"key": len}, {"a": 1, "b": 2, same_text: len}:
        for _ in range(2):
            assert entry.first_failure((table,), {}) is None
    for other in {"key": abs}, {"other": len}, {}, [len]:
        assert entry.first_failure((other,), {}) == 0


def test_missing_looks_only_at_the_instance():
    class Holder:
        method = None

    holder, step = Holder(), ("missing", 0, "method")
    assert passes(step, holder) and passes(step, 3) and passes(step, int)
    holder.method = None
    assert not passes(step, holder) and not passes(step, Holder)


@pytest.mark.parametrize(
    "step, value, expected, refused",
    [
        (("int", 0, -5, 5), -5, [-5], [6, -6, 2**64, True, np.int64(1), 1.0]),
        (("int", 0, -(2**63), 2**63 - 1), -(2**63), [-(2**63)], [2**63, -(2**63) - 1]),
        (("bool", 0), True, [1], [1, np.True_]),
        (("float", 0), -0.0, [bits(-0.0)], [1, np.float64(1)]),
        (("complex", 0), 1 + 2j, [bits(1), bits(2)], [1.0, np.complex128(1)]),
        (("scalar", 0, np.dtype("i1")), np.int8(-1), [255], [-1, np.uint8(1), np.array(1, "i1")]),
        (("scalar", 0, np.dtype("i8")), np.longlong(3), [3], [3]),
        (("scalar", 0, np.dtype("?")), np.True_, [1], [True]),
        (("scalar", 0, F8), np.float64(2), [bits(2)], [2.0]),
        (("scalar", 0, np.dtype("c16")), np.complex128(1 + 2j), [bits(1), bits(2)], [1j]),
    ],
)
def test_scalars(step, value, expected, refused):
    assert slots(step, value, len(expected)) == expected
    assert not any(passes(step, other) for other in refused)


def test_pointer():
    generator = np.random.PCG64(0)
    step = ("pointer", 0, "BitGenerator")
    assert slots(step, generator.capsule, 1) == [generator.ctypes.bit_generator.value]
    assert not passes(("pointer", 0, "other"), generator.capsule) and not passes(step, 1)


def test_address():
    value = object()
    assert slots(("address", 0), value, 1) == [id(value)]


def test_array_slots():
    x = np.zeros((4, 6))[::-2, 1:]
    assert slots(array_step(0, rank=2), x, 6)[1:] == [x.ctypes.data, 2, 5, -12, 1]


def test_an_arguments_count_is_far_from_zero():
    def code(context, args):
        return [ctypes.c_int64.from_address(args[0] - 8).value]

    entry = python_entry(code, 1, steps=[array_step(0)], outputs=[("int",)], result=("output", 0))
    assert dispatcher(entry)(np.zeros(1)) > 2**60


def test_arrays_that_are_refused():
    x = np.zeros(4)
    assert passes(array_step(0), x)
    for other in [
        x.tolist(),
        x.astype("i8"),
        x.astype("f4"),
        x.astype(F8.newbyteorder()),
        x.reshape(2, 2),
        x.view(np.recarray),
        np.zeros(33, "u1")[1:].view(F8),
    ]:
        assert not passes(array_step(0), other)
    half_steps = np.zeros(4, [("z", "c16"), ("x", "f8")])["z"]
    assert not passes(array_step(0, dtype=half_steps.dtype), half_steps)


def test_equal_dtypes_match():
    assert passes(array_step(0, dtype=np.dtype("l")), np.zeros(2, "q"))


def test_writability():
    read_only = np.broadcast_to(1.0, 3)
    warns_on_write = np.broadcast_arrays(np.zeros(1), np.zeros(3))[0]
    for x in read_only, warns_on_write:
        assert passes(array_step(0), x) and not passes(array_step(0, writable=True), x)
    assert passes(array_step(0, writable=True), np.zeros(3))


@pytest.mark.parametrize(
    "shape, strides, x, expected",
    [
        ((2, None), (None, None), np.zeros((2, 3)), True),
        ((3, None), (None, None), np.zeros((2, 3)), False),
        ((None, None), (None, 1), np.zeros((2, 6))[:, :3], True),
        ((None, None), (None, 1), np.zeros((2, 6))[:, ::2], False),
        ((None, None), (None, 1), np.zeros((2, 6))[:, ::6], True),
        ((None, None), (7, 7), np.zeros((0, 6)), True),
        ((None, None), ("dense", (0, 1)), np.zeros((2, 3)), True),
        ((None, None), ("dense", (0, 1)), np.zeros((2, 3)).T, False),
        ((None, None), ("dense", (1, 0)), np.zeros((2, 3)).T, True),
        ((None, None), ("dense", (0, 1)), np.zeros((2, 6))[:, :3], False),
        ((None, None), ("dense", (0, 1)), np.zeros((2, 6))[:1, :3], True),
        ((), ("dense", ()), np.zeros(()), True),
    ],
)
def test_layouts(shape, strides, x, expected):
    assert passes(("array", 0, F8, shape, strides, False), x) == expected


def test_disjoint_sees_through_interleaving():
    a, z, step = np.zeros((6, 6)), np.zeros(4, complex), ("disjoint", 0, 1)
    for pair in [
        (a[:3], a[3:]),
        (a[::2], a[1::2]),
        (a[:, :2], a[:, 2:]),
        (a[:, 0], a[::-1, 1]),
        (z.real, z.imag),
        (a, a[2:2]),
    ]:
        assert passes(step, *pair)
    assert not passes(step, a, None)


@st.composite
def views(draw, memory=np.zeros(4096, "u1")):  # noqa: B008 - All views share it.
    axes = draw(st.lists(st.tuples(st.integers(0, 4), st.integers(-12, 12)), max_size=3))
    return np.ndarray(
        [length for length, _ in axes],
        draw(st.sampled_from(["u1", "u2", "u4"])),
        memory,
        offset=2048 + draw(st.integers(0, 12)),
        strides=[2 * stride for _, stride in axes],
    )


@given(st.lists(views(), min_size=6, max_size=6))
def test_disjoint_never_accepts_shared_memory(arrays):
    for first in arrays:
        for second in arrays:
            assert not (
                passes(("disjoint", 0, 1), first, second) and np.shares_memory(first, second)
            )


def test_first_failure():
    entry = make_entry(1, keywords=("k",), steps=[("float", 0), ("attr", 1, "real"), ("is", 2, 1)])
    assert entry.first_failure((1.0,), {"k": 1}) is None
    assert [entry.first_failure((x,), {"k": k}) for x, k in [(1, 1), (1.0, ""), (1.0, 2)]] == [
        0,
        1,
        2,
    ]
    assert entry.first_failure((1.0, 1), {}) == entry.first_failure((1.0,), {"j": 1}) == -1


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"steps": [("attr", 1, "x")]}, "no such register"),
        ({"steps": [("bogus", 0)]}, "unknown step"),
        ({"steps": [("int", 0, 1)]}, "too few"),
        ({"steps": [("bool", 0, 1)]}, "too many"),
        ({"steps": [("cell", 0, -1)]}, "negative"),
        ({"steps": [("scalar", 0, np.dtype(object))]}, "cannot take"),
        ({"steps": [("array", 0, F8, (1, 1), (1,), False)]}, "differ in length"),
        ({"steps": [("array", 0, F8, (1, 1), ("dense", (0, 0)), False)]}, "each axis once"),
        ({"steps": [(*array_step(0), list)]}, "not a subclass"),
        ({"snapshot": [0]}, "snapshot"),
        ({"outputs": [("bogus",)]}, "unknown output"),
        ({"result": ("output", 0)}, "no such output"),
        ({"result": ("dict", ("a",), ())}, "differ in number"),
    ],
)
def test_malformed_entries(fields, message):
    with pytest.raises(ValueError, match=message):
        make_entry(1, **fields)


def test_only_a_whole_entry_can_be_added():
    for other in None, _native.Entry.__new__(_native.Entry):
        with pytest.raises(TypeError, match="expected an Entry"):
            dispatcher().add_entry(other)
