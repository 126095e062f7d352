"""Arguments that are on the GPU already."""

import collections
import dataclasses

import numpy as np
import pytest

import numfuse as nf
from tests.cuda import foreign, machine
from tests.cuda.checking import kernels, noise, on_gpu, whole
from tests.cuda.foreign import asarray

pytestmark = pytest.mark.usefixtures("cuda")
Pair = collections.namedtuple("Pair", "first second")


def assert_holds(array, want):
    assert isinstance(array, foreign.Array)
    np.testing.assert_array_equal(array.get(), want, strict=True)


def step(x, y, scale=2.0):
    y += x * scale
    z = x - y
    return Pair(z, [z[::-2], y]), {"view": x[1:], "empty": z[:0] + 1}


def test_nothing_is_copied(emulator):
    x, y, jitted = asarray(whole(99)), asarray(whole(99)), on_gpu(step)
    counts = machine.Counts()
    jitted(x, y=y)
    assert counts["kernels"] and counts["bytes to the GPU"] == counts["bytes to the host"] == 0


@pytest.mark.parametrize("way", ["compiled", "errstate", "switched off", "numerics"])
def test_results_writes_and_sharing(way):
    x, y = whole(99), whole(99, seed=1)
    on_x, on_y = asarray(x), asarray(y)
    settings = {
        "switched off": {"tf_xla_auto_jit": -1},
        "numerics": {"tf_xla_check_cluster_output_numerics": True},
    }
    with np.errstate(all="raise" if way == "errstate" else "warn"):
        with nf.flags.override(**settings.get(way, {})):
            (z, (reverse, same)), rest = got = on_gpu(step)(on_x, on_y)
    want = step(x, y)[0].first
    assert type(got[0]) is Pair and same is on_y
    for array, host in [(z, want), (reverse, want[::-2]), (on_y, y), (rest["empty"], x[:0])]:
        assert_holds(array, host)
    assert reverse.address == z.address + 98 * 8 and rest["view"].address == on_x.address + 8


def test_strided_overlapping_and_mixed_arguments():
    def function(a, b, host):
        a += b[::-1]
        host += a[:, 0]
        return host, (a * host[:, None]).sum(), a.T * 1

    x, host = whole(40, 30), whole(20)
    on_x, other = asarray(x), host.copy()
    same, total, product = on_gpu(function)(on_x[::2, 1:], on_x[:0:-2, :-1], other)
    want = function(x[::2, 1:], x[:0:-2, :-1], host)
    assert same is other and (other == host).all()
    assert type(total) is np.float64 and total == want[1]
    assert_holds(product, want[2])
    assert_holds(on_x, x)


def test_a_gradient_stays_on_the_gpu():
    x = whole(40, 30)
    assert_holds(on_gpu(nf.grad(lambda x: (x * x * x).sum()))(asarray(x)), 3 * x * x)
    assert kernels()


def test_a_derivative_keeps_the_device_of_its_function():
    x, loss = whole(40, 30), on_gpu(lambda x: (x * x * x).sum())
    assert_holds(nf.grad(loss)(asarray(x)), 3 * x * x)
    assert kernels()
    assert nf.jvp(loss, (asarray(x),), (asarray(x),))[1] == 3 * (x**3).sum()
    assert type(nf.grad(loss.__wrapped__)(x)) is np.ndarray


def sequential(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]
    return x[::2]


def partly_on_the_host(x):
    x *= 2
    x[:] = np.cumsum(x)
    return np.sort(x)


def uncompilable(x):
    x *= len(str(x[3]).encode().hex())
    return np.sqrt(x * x + 1) - x / 3


@pytest.mark.parametrize("function", [sequential, partly_on_the_host, uncompilable])
def test_what_needs_the_cpu_copies_both_ways(function):
    jitted = nf.jit(function, device="cuda")
    for seed in range(2):
        on_x = asarray(x := whole(4000, seed=seed))
        assert_holds(jitted(on_x), function(x))
        assert_holds(on_x, x)


def test_errors_leave_the_writes_that_numpy_would():
    def gather(x, at):
        x += 1
        return x[at]

    def loop(x, at):
        x += 1
        for i in range(len(at)):
            if at[i] > 0:
                x[i] = at[at[at[i] % 50]]

    for function in (gather, loop):
        x, at = whole(99), np.arange(99) * 3
        on_x = asarray(x)
        for f, args in [(function, (x, at)), (on_gpu(function), (on_x, asarray(at)))]:
            with pytest.raises(IndexError, match="is out of bounds"):
                f(*args)
        assert_holds(on_x, x)


def test_containers_get_their_changes():
    def function(state, layers):
        state["x"] = state["x"] + layers[0]
        layers[0] += 1

    x = asarray(whole(99))
    state, layers = {"x": asarray(np.ones(99)), "name": "a"}, [x]
    nf.jit(function, device="cuda")(state, layers)
    assert layers[0] is x and state["name"] == "a"
    assert_holds(state["x"], whole(99) + 1)
    assert_holds(x, whole(99) + 1)


@dataclasses.dataclass
class Box:
    item: object


def test_arrays_put_in_other_objects_are_numpy_arrays():
    def function(x, box):
        box.item = x * 2
        return Box(x), [x[k] * 3 for k in range(len(x))]

    made, rows = nf.jit(function, device="cuda")(asarray(x := whole(40, 9)), box := Box(None))
    np.testing.assert_array_equal(box.item, x * 2, strict=True)
    np.testing.assert_array_equal(made.item, x, strict=True)
    assert_holds(rows[39], x[39] * 3)


def test_memory_that_another_stream_is_reading_is_not_reused():
    jitted, x = on_gpu(lambda x, k: x + k), asarray(whole(99))
    jitted(x, 1.0).later(host := np.empty(99))
    jitted(whole(99), 2.0)
    foreign.synchronize()
    np.testing.assert_array_equal(host, whole(99) + 1)


class Old(foreign.Array):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


def test_arrays_of_jax_are_never_written_or_given_gaps():
    cls = type("ArrayImpl", (Old,), {"__module__": "jaxlib._jax"})
    x = asarray(whole(9, 11), cls=cls)
    with pytest.raises(ValueError, match="read-only"):
        nf.jit(step, device="cuda")(x, x)
    turned, sparse = on_gpu(lambda x: ((x + 1).T, (x + 1)[::2]))(x)
    assert turned.layout.flags.f_contiguous and sparse.layout.flags.c_contiguous
    assert_holds(sparse, whole(9, 11)[::2] + 1)
    assert_holds(x, whole(9, 11))


def test_results_are_aligned_as_their_library_assumes():
    cls = type("ArrayImpl", (Old,), {"__module__": "jaxlib._jax"})
    x = whole(100)
    tail = on_gpu(lambda x: (x + 1)[1:])(asarray(x, cls=cls))
    pairs = nf.jit(lambda x: (x + 1)[1:-1].view(complex), device="cuda")(asarray(x))
    assert tail.address % 16 == pairs.address % 16 == 0
    assert_holds(tail, x[1:] + 1)
    assert_holds(pairs, (x[1:-1] + 1).view(complex))


def test_read_only_arrays_stay_so():
    x = asarray(whole(99))
    x.layout.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        nf.jit(step, device="cuda")(asarray(whole(99)), x)


def test_a_call_runs_on_the_gpu_of_its_arguments(emulator):
    jitted = on_gpu(lambda x, y: x @ y + 1)
    for ordinal in (1, 0):
        result = jitted(asarray(whole(9, 9), ordinal), whole(9, 9))
        assert result.ordinal == ordinal
        assert_holds(result, whole(9, 9) @ whole(9, 9) + 1)
    with pytest.raises(ValueError, match=r"on GPUs \[0, 1\]"):
        jitted(asarray(whole(9, 9)), asarray(whole(9, 9), 1))


def test_reports_take_gpu_arrays():
    jitted, x, y = on_gpu(step), asarray(noise(99)), asarray(noise(99))
    assert jitted.explain(x, y).clusters[0].device == "cuda"
    assert ".entry" in jitted.compiler_ir(x, y, stage="ptx")
    assert_holds(y, noise(99))
