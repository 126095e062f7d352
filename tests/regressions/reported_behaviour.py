"""Layouts, errors and outside state that other array compilers were reported to mishandle."""

import types

import numpy as np

from tests.regressions.harness import case, rep, with_globals


@case("numba/numba/issues/6000")
def zero_d_array_versus_scalar():
    """Numba, refused: a 0-d array was not accepted where a scalar is."""

    def fn(v, cell):
        v[3] = cell
        before = cell[()]  # a scalar: keeps the old value
        cell += 1
        return before, cell * 2, cell[...], v[3]

    return fn, (np.zeros(6, np.float32), np.array(2.5, np.float32))


@case("numba/numba/issues/3557")
def permuted_and_fortran_layouts():
    """Numba, wrong: copying an array with permuted axes scrambled its elements."""

    def fn(block, fortran):
        scaled = fortran * 2  # stays Fortran-ordered, which order="K" reveals
        return block.copy().ravel(), scaled.ravel(order="K"), scaled.reshape(-1)

    block = np.arange(60).reshape(3, 4, 5).transpose(2, 0, 1)
    return fn, (block, np.asfortranarray(np.arange(12.0).reshape(3, 4)))


@case("numba/numba/issues/1943", whole=False)
def byte_swapped_on_later_call():
    """Numba, refused: arrays in non-native byte order (common in FITS data)."""

    def fn(v):
        v += 1
        return v * 2, v[1:]

    fn.between = lambda: (np.arange(67).astype(np.dtype(np.int32).newbyteorder()),)
    return fn, (np.arange(67, dtype=np.int32),)


@case("numba/numba/issues/1229", raises=ValueError, restarts=True)
def write_to_read_only():
    """Numba, wrong: it wrote into a read-only array. (The earlier write must still land.)"""

    def fn(scratch, frozen):
        scratch += frozen
        frozen[::2] *= 2

    frozen = np.arange(67.0)
    frozen.setflags(write=False)
    return fn, (np.ones(67), frozen)


@case("pytorch/pytorch/issues/197582")
def duplicate_and_negative_indices():
    """torch.compile, wrong: a fused gather and scatter applied repeated indices twice."""

    def fn(once, every, idx):
        once[idx] += 5
        np.add.at(every, idx, 5)
        return once[idx], every[idx]

    return fn, (np.arange(6.0), np.arange(6.0), np.array([2, -1, 2, 5, -4, 0]))


@case("jax-ml/jax/issues/3989", raises=IndexError)
def gather_out_of_range():
    """JAX, wrong by design: an out-of-range gather returned values and no IndexError."""

    def fn(table, idx):
        return (table[idx + 1] * 2)[:3]  # the bad index feeds an element nobody uses

    return fn, (np.arange(67.0), np.arange(67))


@case("jax-ml/jax/issues/21994")
def mask_with_changing_count():
    """JAX, refused: boolean-mask updates under jit."""

    def fn(v):
        low = v < 0
        v[low] = np.sqrt(-v[low])  # no warning: only selected elements are evaluated
        return v[v > 2]

    fn.between = lambda: (rep([1.0, 0.0, -25.0, 1.5]),)
    return fn, (rep([-9.0, 4.0, -1.0]),)


@case("numba/numba/issues/7715")
def random_streams_follow_numpy():
    """Numba, wrong by design: compiled code has its own generator and ignores np.random.seed."""

    def fn(v, rng):
        np.random.rand(2)  # unused, but it advances the stream
        return v + np.random.rand(v.size), rng.integers(0, 100, 4)

    fn.between = lambda: np.random.seed(12)
    np.random.seed(11)
    return fn, (np.zeros(67), np.random.default_rng(5))


@case("numba/numba/issues/7249")
def globals_change():
    """Numba, wrong by design: a global array was frozen at compile time."""

    def fn(v):
        return SHAPE(v * WEIGHTS + OFFSET)  # noqa: F821

    fn = with_globals(fn, WEIGHTS=rep([1.0, -2.0]), OFFSET=1.0, SHAPE=np.abs)
    names = fn.__globals__
    edits = [
        lambda: names["WEIGHTS"].fill(3.0),  # one kind of change per call
        lambda: names.update(OFFSET=-4.0),
        lambda: names.update(SHAPE=np.negative),
    ]
    fn.between = lambda: edits.pop(0)() if edits else None
    return fn, (np.arange(67.0),)


@case("reservoirpy/reservoirpy/issues/235")
def attribute_changes():
    """JAX, wrong: attributes of an object marked static kept their first values."""

    def fn(model, v):
        return v * model.gain + model.options["bias"]

    model = types.SimpleNamespace(gain=2.0, options={"bias": 0.0})

    def between():
        model.gain += 1.0
        model.options["bias"] -= 0.5

    fn.between = between
    return fn, (model, np.arange(67.0))


@case("numba/numba/issues/2447", whole=False)
def side_effects_once_per_call():
    """Numba, refused: assigning to a global. (A tracer would run it on the first call only.)"""

    def fn(v, history):
        global TICKS
        TICKS += 1
        scaled = v * TICKS
        history.append(scaled[:2])  # an escaped view: sees the next line
        scaled += 0.5
        return TICKS, len(history)

    return with_globals(fn, TICKS=0), (np.arange(1.0, 68.0), [])


@case("pytorch/pytorch/issues/198192", whole=False)
def handler_catches_array_error():
    """torch.compile, wrong: an IndexError from an array operation skipped the user's handler."""

    def fn(v, idx):
        v += 1  # must happen exactly once
        try:
            picked = v[idx]
        except IndexError:
            picked = v[:2]
        return picked * 2

    fn.between = lambda: (np.arange(67.0), np.array([4, 99]))
    return fn, (np.arange(67.0), np.array([4, 9]))


@case("numba/numba/issues/8743", whole=False)
def floating_point_error_state():
    """Numba, wrong: NumPy's error state was not followed; scalar division by zero raised."""

    def fn(top, bottom):
        lenient = top[0] / bottom[0]  # inf and a RuntimeWarning
        try:
            with np.errstate(divide="raise"):
                top /= bottom  # writes, then raises
        except FloatingPointError:
            return lenient, "caught"
        return lenient, "clean"

    return fn, (rep([6.0, 8.0]), rep([0.0, 2.0]))


@case("jax-ml/jax/issues/24740")
def loop_exit_depends_on_data():
    """JAX, refused: a loop that leaves early on an array value (reported under vmap)."""

    def fn(v, limit):
        halvings = 0
        while np.abs(v).max() > limit:
            v = v / 2
            halvings += 1
            if v[0] < 0:
                break
        return v, halvings

    later = [rep([900.0, 1.0]), rep([-50.0, 1.0]), rep([0.5, 0.25])]
    fn.between = lambda: (later.pop(0), 1.0) if later else None
    return fn, (rep([5.0, -3.0]), 1.0)
