"""`nf.grad`, beside `jax.jit(jax.grad(...))` of the same text."""

from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.breadth.case import Case, Maker, calling, calling_jax, on_jax
from benchmarks.breadth.whole import uniform


def springs(points, ends, lengths):
    gaps = points[ends[:, 0]] - points[ends[:, 1]]
    return ((np.linalg.norm(gaps, axis=1) - lengths) ** 2).sum()


def deblurring(signal, kernel, seen):
    residual = np.convolve(signal, kernel, "same") - seen
    return residual @ residual + 0.1 * np.sqrt(np.diff(signal) ** 2 + 1e-6).sum()


def phase_retrieval(phase, target):
    far_field = np.fft.fft2(np.exp(1j * phase))
    return ((np.abs(far_field) / len(phase) - target) ** 2).mean()


def survival(weights, x, died):
    """Cox's partial likelihood, with the patients in order of falling time."""
    risk = x @ weights
    return -(died * (risk - np.log(np.cumsum(np.exp(risk))))).sum()


def embedding(points, affinity):
    """The objective of t-SNE."""
    q = 1 / (1 + ((points[:, None] - points) ** 2).sum(axis=-1))
    return -(affinity * np.log(q / q.sum())).sum()


def indices(limit: int, *shape: int) -> Any:
    return (limit * uniform(*shape)).astype(np.int64)


def _network(n: int) -> tuple[Any, ...]:
    first = indices(n, 4 * n)
    ends = np.stack([first, (first + 1 + indices(20, 4 * n, 1)[:, 0]) % n], axis=1)
    return uniform(n, 3), ends, uniform(4 * n)


def _case(loss: Any, sizes: tuple[int, int], make: Maker) -> Case:
    tools = {
        "numfuse": calling(lambda: nf.grad(loss), make),
        "jax": calling_jax(lambda jax: jax.grad(on_jax(loss)), make),
    }
    return Case("grad", loss.__name__, sizes, tools)


CASES = [
    _case(springs, (30, 200_000), _network),
    _case(deblurring, (200, 1_000_000), lambda n: (uniform(n), uniform(31), uniform(n) ** 2)),
    _case(phase_retrieval, (16, 512), lambda n: (6 * uniform(n, n), uniform(n, n))),
    _case(survival, (100, 400_000), lambda n: (uniform(10), uniform(n, 10), uniform(n).round())),
    _case(embedding, (30, 1500), lambda n: (uniform(n, 2), uniform(n, n))),
]
