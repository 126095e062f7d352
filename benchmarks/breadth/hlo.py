"""`nf.load_hlo` of what JAX emits, beside XLA on the same program."""

from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.breadth.case import Call, Case, Maker, calling_jax
from benchmarks.breadth.gradients import indices
from benchmarks.breadth.whole import uniform


def gated_recurrence(jax, xs, w, u):
    def step(h, x):
        gate, new = jax.numpy.split(x @ w + h @ u, 2, axis=-1)
        return h + jax.nn.sigmoid(gate) * (jax.numpy.tanh(new) - h), None

    return jax.lax.scan(step, jax.numpy.zeros_like(xs[0]), xs)[0]


def nearest(jax, queries, points):
    return jax.lax.top_k(2 * queries @ points.T - (points**2).sum(1), 5)[0]


def message_passing(jax, nodes, w, edges):
    messages = jax.nn.relu(nodes @ w)[edges[0]]
    return jax.ops.segment_sum(messages, edges[1], len(nodes))


def separable_block(jax, x, depthwise, pointwise):
    layout, channels = ("NHWC", "HWIO", "NHWC"), x.shape[-1]
    x = jax.lax.conv_general_dilated(x, depthwise, (1, 1), "SAME", None, None, layout, channels)
    x, pool = jax.nn.silu(x @ pointwise), (1, 2, 2, 1)
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, pool, pool, "VALID")


def asian_option(jax, spots):
    steps = jax.random.normal(jax.random.key(0), (len(spots), 32), spots.dtype)
    paths = spots[:, None] * jax.numpy.exp(0.05 * steps.cumsum(1))
    return jax.nn.relu(paths.mean(1) - 0.1).mean()


def ridge(jax, x, y):
    factor = jax.scipy.linalg.cho_factor(x.T @ x + jax.numpy.eye(x.shape[1], dtype=x.dtype))
    return jax.scipy.linalg.cho_solve(factor, x.T @ y)


def _centred(*shape: int) -> Any:
    return (uniform(*shape) - 0.5).astype(np.float32)


def _case(program: Any, sizes: tuple[int, int], make: Maker) -> Case:
    def bound(jax: Any) -> Any:
        return lambda *arguments: program(jax, *arguments)

    def loaded(size: int) -> Call:
        import jax

        jax.config.update("jax_enable_x64", True)
        arguments = make(size)
        function = nf.load_hlo(jax.jit(bound(jax)).lower(*arguments).as_text("hlo"))
        return lambda: function(*arguments)

    tools = {"numfuse": loaded, "jax": calling_jax(bound, make)}
    return Case("load_hlo", program.__name__, sizes, tools, 1e-3)


CASES = [
    _case(
        gated_recurrence,
        (8, 200),
        lambda n: (_centred(50, n // 4, n), _centred(n, 2 * n) / n, _centred(n, 2 * n) / n),
    ),
    _case(nearest, (40, 8000), lambda n: (_centred(n // 8, 16), _centred(n, 16))),
    _case(
        message_passing,
        (30, 50_000),
        lambda n: (_centred(n, 32), _centred(32, 32), indices(n, 2, 8 * n)),
    ),
    _case(
        separable_block,
        (8, 192),
        lambda n: (_centred(2, n, n, 24), _centred(3, 3, 1, 24), _centred(24, 48)),
    ),
    _case(asian_option, (16, 100_000), lambda n: (_centred(n),)),
    _case(ridge, (12, 900), lambda n: (_centred(2 * n, n), _centred(2 * n, n // 4))),
]
