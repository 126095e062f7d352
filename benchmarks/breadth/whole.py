"""`nf.jit` of functions that compile whole, and `explain` of them."""

import importlib
import io
from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.breadth.case import Case, Maker, calling, calling_jax, on_jax, torch_compiled


def mixture_step(x, means, variances, weights):
    """One round of expectation and maximisation, for Gaussians with diagonal covariances."""
    gaps = x[:, None, :] - means
    log_p = np.log(weights) - 0.5 * (gaps**2 / variances + np.log(variances)).sum(axis=2)
    p = np.exp(log_p - log_p.max(axis=1, keepdims=True))
    p = p / p.sum(axis=1, keepdims=True)
    mass = p.sum(axis=0)[:, None]
    means = p.T @ x / mass
    return means, p.T @ x**2 / mass - means**2


def swirl(image, strength):
    """Resamples an image along a spiral, bilinearly."""
    n = image.shape[0]
    y, x = np.meshgrid(np.linspace(-1, 1, n), np.linspace(-1, 1, n), indexing="ij")
    angle = strength * np.exp(-4 * (x * x + y * y))
    u = np.clip((x * np.cos(angle) - y * np.sin(angle) + 1) * (n - 1) / 2, 0, n - 1.001)
    v = np.clip((x * np.sin(angle) + y * np.cos(angle) + 1) * (n - 1) / 2, 0, n - 1.001)
    i, j = v.astype(np.int64), u.astype(np.int64)
    s, t = v - i, u - j
    top = image[i, j] * (1 - t) + image[i, j + 1] * t
    return top * (1 - s) + (image[i + 1, j] * (1 - t) + image[i + 1, j + 1] * t) * s


def pair_counts(points):
    """The histogram of the distances between points in a periodic unit box."""
    gaps = points[:, None] - points
    gaps = gaps - np.round(gaps)
    return np.histogram(np.sqrt((gaps**2).sum(axis=-1)), 50, (0.0, 0.5))[0].astype(np.int64)


def equalise(image):
    """Spreads the grey levels of each channel evenly."""
    channels = []
    for k in range(3):
        total = np.cumsum(np.histogram(image[..., k], 256, (0, 256))[0].astype(np.int64))
        channels.append((255 * total // total[-1]).astype(np.uint8)[image[..., k]])
    return np.stack(channels, axis=-1)


def split_step(psi, k2):
    """Ten steps of the nonlinear Schrödinger equation."""
    for _ in range(10):
        psi = psi * np.exp(0.01j * np.abs(psi) ** 2)
        psi = np.fft.ifft(np.exp(-0.005j * k2) * np.fft.fft(psi))
    return psi


def rank_correlation(x):
    """Spearman's correlation between the rows."""
    ranks = np.argsort(np.argsort(x, axis=1), axis=1) - (x.shape[1] - 1) / 2
    return ranks @ ranks.T / (ranks[0] ** 2).sum()


def uniform(*shape: int) -> Any:
    return np.random.default_rng(shape).random(shape)


def mixture(n: int) -> tuple[Any, ...]:
    return uniform(n, 6), uniform(5, 6), uniform(5, 6) + 0.1, np.full(5, 0.2)


PROGRAMS: list[tuple[Any, tuple[int, int], Maker]] = [
    (mixture_step, (60, 300_000), mixture),
    (swirl, (24, 1500), lambda n: (uniform(n, n), 3.0)),
    (pair_counts, (30, 1500), lambda n: (uniform(n, 3),)),
    (equalise, (24, 1500), lambda n: ((256 * uniform(n, n, 3) ** 2).astype(np.uint8),)),
    (split_step, (128, 2**17), lambda n: (uniform(n) + 0j, np.fft.fftfreq(n) ** 2)),
    (rank_correlation, (30, 50_000), lambda n: (uniform(12, n),)),
]


def _port(function: Any) -> Any:
    return getattr(importlib.import_module("benchmarks.breadth.whole_numba"), function.__name__)


def _jit_case(function: Any, sizes: tuple[int, int], make: Maker) -> Case:
    tools = {
        "numfuse": calling(lambda: nf.jit(function, strict=True), make),
        "numpy": calling(lambda: function, make),
        "numba": calling(lambda: _port(function), make),
        "jax": calling_jax(lambda jax: on_jax(function), make),
        "torch": calling(lambda: torch_compiled(function), make),
    }
    return Case("jit", function.__name__, sizes, tools)


def _explained_by_numfuse(*arguments: Any) -> str:
    return str(nf.jit(mixture_step).explain(*arguments))


def _explained_by_numba(*arguments: Any) -> None:
    import numba

    function = numba.njit(_port(mixture_step).py_func)
    function.compile(tuple(map(numba.typeof, arguments)))
    function.inspect_types(io.StringIO())


def _explained_by_torch(*arguments: Any) -> str:
    return str(importlib.import_module("torch._dynamo").explain(mixture_step)(*arguments))


_EXPLAINERS = {
    "numfuse": calling(lambda: _explained_by_numfuse, mixture),
    "numba": calling(lambda: _explained_by_numba, mixture),
    "torch": calling(lambda: _explained_by_torch, mixture),
}
CASES = [
    *(_jit_case(*program) for program in PROGRAMS),
    Case("explain", "mixture_step", (60, 300_000), _EXPLAINERS, None),
]
