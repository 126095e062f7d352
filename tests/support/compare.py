"""Compares everything that a caller can notice between a function and its compiled twin."""

import copy
import itertools
import linecache
import os
import warnings

import numpy as np

import numfuse as nf
from tests.support.reference import interpreted

_serials = itertools.count()


def _interprets():
    return os.environ.get("NUMFUSE_TEST_INTERPRET") == "1"


def compiled(fn):
    """`fn` under numfuse: native code, or with NUMFUSE_TEST_INTERPRET=1 the HLO interpreter."""
    return interpreted(fn) if _interprets() else nf.jit(fn, strict=True)


def _owner(a):
    while isinstance(a.base, np.ndarray):
        a = a.base
    return a


def _cloned(args):
    """Copies of the arguments, in which arrays keep their strides, flags and shared memory."""
    memo, owners = {}, {}
    for a in _arrays_in(args):
        owner = _owner(a)
        if type(a) is np.ndarray and a.size and owner.flags.forc and not a.dtype.hasobject:
            memory = owners.setdefault(id(owner), owner.flatten("A"))
            offset = a.ctypes.data - owner.ctypes.data
            memo[id(a)] = np.ndarray(a.shape, a.dtype, memory, offset, a.strides)
            memo[id(a)].flags.writeable = a.flags.writeable
    return copy.deepcopy(args, memo)


def _arrays_in(obj):
    if isinstance(obj, np.ndarray):
        return [obj]
    items = obj.values() if isinstance(obj, dict) else obj if isinstance(obj, list | tuple) else ()
    return [a for item in items for a in _arrays_in(item)]


def observe(fn, args):
    args, result, error = _cloned(args), None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = fn(*args)
        except Exception as raised:
            error = raised
    texts = [str(warning.message) for warning in caught]
    kinds = {text.split(" encountered")[0] for text in texts if " encountered" in text}
    return args, result, error, kinds


def _memory_order(a):
    """The axes that have several elements, outermost first."""
    axes = [axis for axis, n in enumerate(a.shape) if n > 1 and a.size]
    return sorted(axes, key=lambda axis: -abs(a.strides[axis]))


def _assert_same_numbers(got, want, rtol, where):
    if want.dtype.kind == "c" and not rtol:
        _assert_same_numbers(got.real, want.real, rtol, where)
        _assert_same_numbers(got.imag, want.imag, rtol, where)
    elif want.dtype.kind in "fc" and rtol:
        # The error of a sum is relative to its terms, so small results get some room.
        scale = np.abs(want[np.isfinite(want)]).astype(float).max(initial=0)
        atol = rtol * min(scale, 1.0)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=where)
    else:
        np.testing.assert_array_equal(got, want, err_msg=where)
        if want.dtype.kind == "f":
            signs = (np.signbit(got) == np.signbit(want)) | np.isnan(want)
            assert signs.all(), f"{where}: zeros differ in sign: {got!r} is not {want!r}"


def assert_equal(got, want, rtol=0, where="result"):
    """Equal in type, dtype, shape, memory order, writability and value."""
    assert type(got) is type(want), f"{where}: {got!r} is not of the type of {want!r}"
    if isinstance(want, dict):
        assert list(got) == list(want), where
        for key in want:
            assert_equal(got[key], want[key], rtol, f"{where}[{key!r}]")
    elif isinstance(want, list | tuple):
        assert len(got) == len(want), f"{where}: {len(got)} items, not {len(want)}"
        for k, pair in enumerate(zip(got, want, strict=True)):
            assert_equal(*pair, rtol, f"{where}[{k}]")
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        for describe in (lambda a: (a.dtype, a.shape, a.flags.writeable), _memory_order):
            assert describe(got) == describe(want), f"{where}: {describe(got)} != {describe(want)}"
        with np.errstate(all="ignore"):
            _assert_same_numbers(got, want, rtol, where)
    elif isinstance(want, np.random.Generator):
        assert_equal(got.bit_generator.state, want.bit_generator.state, 0, where)
    elif type(want).__eq__ is object.__eq__ or hasattr(want, "__dataclass_fields__"):
        assert_equal(getattr(got, "__dict__", {}), getattr(want, "__dict__", {}), rtol, where)
    else:
        assert got == want, f"{where}: {got!r} != {want!r}"


def _neighbours(arrays):
    """The pairs of numbered arrays whose bytes touch or overlap. There may be thousands."""
    bounds = [np.lib.array_utils.byte_bounds(a) for a in arrays]
    reaching = []
    for j in sorted(range(len(arrays)), key=bounds.__getitem__):
        reaching = [i for i in reaching if bounds[i][1] >= bounds[j][0]]
        yield from ([(k, arrays[k]) for k in sorted((i, j))] for i in reaching)
        reaching.append(j)


def sharing(args, result):
    pairs = _neighbours(_arrays_in((args, result)))
    # The interpreter gives one object for equal views, so there only arguments have an identity.
    known = len(_arrays_in(args if _interprets() else (args, result)))
    found = ((i, j, a is b and i < known, np.shares_memory(a, b)) for (i, a), (j, b) in pairs)
    return {entry for entry in found if any(entry[2:])}


def assert_same(fn, *args, rtol=0, wrap=compiled):
    """Runs `fn` on copies of `args` under NumPy and under numfuse, and compares what they do.

    Returns the exception that both raised, if they did.
    """
    want_args, want, want_error, want_warnings = observe(fn, args)
    got_args, got, got_error, got_warnings = observe(wrap(fn), args)
    if type(got_error) is not type(want_error):
        raise AssertionError(f"raised {got_error!r}, not {want_error!r}") from got_error
    assert_equal(got, want, rtol)
    assert_equal(got_args, want_args, rtol, "arguments")
    assert sharing(got_args, got) == sharing(want_args, want), "memory is shared otherwise"
    # Work that an exception makes pointless may drop its warning.
    same = got_warnings <= want_warnings if want_error else got_warnings == want_warnings
    assert same, f"warned of {sorted(got_warnings)}, not {sorted(want_warnings)}"
    return want_error


def function_from(parameters, lines, **names):
    """A function with these lines as its body, whose source can be found as a notebook's can."""
    filename = f"<numfuse-test-{next(_serials)}>"
    source = "".join([f"def case({', '.join(parameters)}):\n", *(f"    {x}\n" for x in lines)])
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace = {"np": np, "__name__": "cases", **names}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["case"]


def _lines(text):
    lines = text.splitlines() if isinstance(text, str) else text
    return [line.strip() for line in lines if line.strip()]


def _assert_runs(lines, rtol, arguments):
    fn = function_from(arguments, lines)
    twin = compiled(fn)
    error = assert_same(fn, *arguments.values(), rtol=rtol, wrap=lambda _: twin)
    assert error is None, f"the case itself raises {error!r}"
    handed_back = twin.restarts if hasattr(twin, "restarts") else twin.stats().fallback_calls
    assert not handed_back, "the call was handed to the Python function"


def assert_expressions(text, rtol=0, **arguments):
    """Compares one expression per line. They compile as one function, to keep tests quick.

    A line may start with statements, which end in `;`. None may write to an argument.
    """
    cases = [line.rpartition(";") for line in _lines(text)]

    def body(chosen):
        lines = [
            f"{setup}{end} r{k} = {last}".strip() for k, (setup, end, last) in enumerate(chosen)
        ]
        return [*lines, f"return ({''.join(f'r{k}, ' for k in range(len(chosen)))})"]

    try:
        _assert_runs(body(cases), rtol, arguments)
    except AssertionError:
        faults = []
        for case in cases:
            try:
                _assert_runs(body([case]), rtol, arguments)
            except AssertionError as error:
                faults.append(f"{''.join(case)}: {error}")
        if faults:
            raise AssertionError("\n".join(faults)) from None
        raise


def assert_each(text, rtol=0, raises=False, **arguments):
    """Compares one function per line: for writes to arguments, warnings and exceptions."""
    faults = []
    for line in _lines(text):
        setup, end, last = line.rpartition(";")
        fn = function_from(arguments, [f"{setup}{end} return {last}".strip()])
        try:
            error = assert_same(fn, *arguments.values(), rtol=rtol)
            assert (error is not None) == raises, f"NumPy raises {error!r}"
        except AssertionError as error:
            faults.append(f"{line}: {error}")
    assert not faults, "\n".join(faults)
