"""How result slots become Python objects, and who owns their memory."""

import ctypes
import gc
import pickle
import sys

import numpy as np
import pytest

from tests.bindings.native_code import (
    F8,
    allocate,
    array_step,
    bits,
    blocks_in_use,
    dispatcher,
    python_entry,
)

VECTOR, MATRIX = ("array", F8, 1, True), ("array", F8, 2, True)
FIRST, SECOND, THIRD = ("output", 0), ("output", 1), ("output", 2)


@pytest.fixture(autouse=True)
def no_block_leaks():
    gc.collect()
    before = blocks_in_use()
    yield
    gc.collect()
    assert blocks_in_use() == before


def run(code, outputs, result=FIRST, args=(), steps=()):
    entry = python_entry(code, len(args), steps=steps, outputs=outputs, result=result)
    return dispatcher(entry)(*args)


def counting_block(context, length=6):
    block = allocate(context, 8 * length)
    ctypes.memmove(block, np.arange(length, dtype=F8).tobytes(), 8 * length)
    return block


def new_vector(length):
    def code(context, args):
        block = counting_block(context, length)
        return [block, block, length, 1]

    return run(code, [VECTOR])


@pytest.mark.parametrize(
    "leaf, slots, expected",
    [
        (("int",), [-(2**63)], -(2**63)),
        (("bool",), [1], True),
        (("float",), [bits(1.5)], 1.5),
        (("complex",), [bits(1), bits(2)], 1 + 2j),
        (("scalar", np.dtype("?")), [256], np.False_),
        (("scalar", np.dtype("i1")), [255], np.int8(-1)),
        (("scalar", np.dtype("f2")), [0x3C00], np.float16(1)),
        (("scalar", np.dtype("c16")), [bits(1), bits(2)], np.complex128(1 + 2j)),
    ],
)
def test_scalars(leaf, slots, expected):
    value, after = run(lambda *_: [*slots, 9], [leaf, ("int",)], ("tuple", [FIRST, SECOND]))
    assert (type(value), value, after) == (type(expected), expected, 9)


def test_containers():
    result = (
        "tuple",
        [
            ("list", [FIRST, ("register", 0)]),
            ("dict", ("b", "a"), [("constant", None), FIRST]),
            ("call", slice, [FIRST, SECOND]),
        ],
    )
    value = run(lambda *_: [1000, 2], [("int",)] * 2, result, args=("x",))
    assert value == ([1000, "x"], {"b": None, "a": 1000}, slice(1000, 2))
    assert value[0][0] is value[1]["a"]


def test_more_values_than_fit_on_the_stack():
    arrays = [np.zeros(1) for _ in range(100)]
    value = run(
        lambda _, args: args[:400],
        [VECTOR] * 100,
        ("list", [("output", k) for k in range(100)]),
        arrays,
        [array_step(k) for k in range(100)],
    )
    assert all(a is b for a, b in zip(value, arrays, strict=True))


def test_a_choice_ignores_the_other_slots():
    outputs, result = [("int",), VECTOR, ("float",)], ("choice", 0, [SECOND, THIRD])
    assert run(lambda *_: [1, 8, 8, -1, -1, bits(2)], outputs, result) == 2.0
    with pytest.raises(SystemError, match="chose result 2 of 2"):
        run(lambda *_: [2], outputs, result)


def test_an_argument_and_views_of_it():
    def code(context, args):
        return [*args[:4], args[0] | 1, args[1] + 16, 3, -1]

    whole = np.arange(5.0)
    x, references = whole[1:], sys.getrefcount(whole)
    same, view = run(code, [VECTOR] * 2, ("tuple", [FIRST, SECOND]), [x], [array_step(0)])
    assert same is x and view.base is whole and view.tolist() == [3, 2, 1]
    assert view.flags.writeable and not view.flags.owndata
    del view
    assert sys.getrefcount(whole) == references
    read_only = [VECTOR, ("array", F8, 1, False)]
    assert not run(code, read_only, SECOND, [x], [array_step(0)]).flags.writeable
    x.flags.writeable = False
    assert not run(code, [VECTOR] * 2, SECOND, [x], [array_step(0)]).flags.writeable


def test_a_view_of_a_memmap_is_a_memmap(tmp_path):
    x = np.memmap(tmp_path / "data", F8, "w+", shape=4)
    steps = [(*array_step(0), np.memmap)]
    view = run(lambda _, args: [args[0] | 1, args[1], 2, 1], [VECTOR], FIRST, [x], steps)
    assert (type(view), view.filename) == (np.memmap, x.filename)
    assert view.base is x[:2].base


@pytest.mark.parametrize("length", [0, 6, 100_000])
def test_a_block_becomes_an_ordinary_array(length):
    before = blocks_in_use()
    x = new_vector(length)
    assert blocks_in_use() == before + 1
    assert x.base is None and x.flags.owndata and x.flags.writeable and x.flags.c_contiguous
    np.testing.assert_array_equal(x, np.arange(length))
    x.resize(length + 5000, refcheck=False)
    np.testing.assert_array_equal(x, np.pad(np.arange(length), (0, 5000)))
    x.resize(min(length, 3), refcheck=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(x)), np.arange(min(length, 3)))
    x.__setstate__(np.ones(2).__reduce__()[2])
    assert x.tolist() == [1, 1] and blocks_in_use() == before


def test_one_object_for_each_block():
    def code(context, args):
        block = counting_block(context)
        return [block | 1, block + 16, 2, 1, *[block, block, 2, 3, 1, 2] * 2]

    view, whole, again = run(code, [VECTOR, MATRIX, MATRIX], ("tuple", [FIRST, SECOND, THIRD]))
    assert view.base is whole is again
    assert view.tolist() == [2, 3] and whole.tolist() == [[0, 2, 4], [1, 3, 5]]
    assert whole.flags.f_contiguous and not whole.flags.c_contiguous


def test_views_share_a_flat_base_when_the_whole_is_not_returned():
    def code(context, args):
        block = counting_block(context)
        allocate(context, 1 << 20)
        return [block | 1, block, 3, 2, block | 1, block + 8, 3, 2, block, block, 2, 3, 3, 1]

    even, odd = run(code, [VECTOR, VECTOR, MATRIX], ("tuple", [FIRST, SECOND]))
    assert even.base is odd.base and even.base.flags.owndata
    assert even.base.tolist() == [0, 1, 2, 3, 4, 5] and odd.tolist() == [1, 3, 5]


def test_a_failing_call_node_frees_built_and_unbuilt_blocks():
    def code(context, args):
        a, b = counting_block(context), counting_block(context)
        return [a, a, 6, 1, b, b, 6, 1]

    with pytest.raises(ValueError, match="invalid literal"):
        run(code, [VECTOR] * 2, ("tuple", [FIRST, ("call", int, [("constant", "x")]), SECOND]))


def test_calls_leak_no_python_objects():
    def code(context, args):
        block = allocate(context, 16)
        return [block | 1, block, 1, 1, args[0] | 1, args[1], 1, 1, 10**9]

    result = ("dict", "ab", [("list", [FIRST, SECOND]), ("call", str, [THIRD])])
    outputs = [VECTOR, VECTOR, ("int",)]
    call = dispatcher(python_entry(code, 1, steps=[array_step(0)], outputs=outputs, result=result))
    x = np.zeros(2)
    call(x)
    before = sys.getallocatedblocks(), sys.getrefcount(x), sys.getrefcount(F8)
    for _ in range(2000):
        call(x)
    assert sys.getallocatedblocks() < before[0] + 200
    assert (sys.getrefcount(x), sys.getrefcount(F8)) == before[1:]
