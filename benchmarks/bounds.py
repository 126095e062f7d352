"""The roofline: a time that no version of a program can beat on this machine.

It is the longer of the program's arithmetic at the rate of a large matrix product, and of reading
once what does not fit in the last-level cache. It ignores latency, so a chain of dependent steps
stays far above it, and it assumes the algorithm as written.
"""

import ctypes
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.checking import leaves
from benchmarks.programs import Program

_SC_LEVEL3_CACHE_SIZE = 194  # glibc's name for it.
# A division or a root, and a transcendental function, in operations at the peak rate. On Zen 3 four
# divisions take 4.5 cycles, and a cycle holds 16 operations.
DIV, FN = 18, 24

# Model-counted from each program's source, to within a few tens of percent.
OPERATIONS: dict[str, Callable[..., float]] = {
    "black_scholes": lambda spot, *_: spot.size * (60 + 7 * DIV + 4 * FN),
    "great_circle": lambda a, b: len(a) * len(b) * (20 + 2 * DIV + 6 * FN),
    "rgb_to_lab": lambda image: image.size * (10 + DIV + FN) / 2,
    "adam_step": lambda param, *_: param.size * (14 + 4 * DIV) / 2,
    "layer_norm": lambda x, *_: x.size * (8 + DIV) / 2,
    "cross_entropy": lambda logits, _: logits.size * (8 + DIV + 2 * FN) / 2,
    "kmeans_step": lambda points, centres: 3 * points.size * len(centres),
    "nbody_forces": lambda pos, _: len(pos) ** 2 * (20 + 2 * DIV),
    "acoustic_wave": lambda velocity, _, wavelet: velocity.size * len(wavelet) * (16 + DIV),
    "gray_scott": lambda u, v, _, steps: u.size * steps * 26,
    "lattice_boltzmann": lambda f, _, steps: f.size * steps * (18 + 1.2 * DIV),
    "game_of_life": lambda board, steps: board.size * steps * 13 / 8,
    "dynamic_time_warp": lambda a, _, window: len(a) * 2 * window * 5,
    "soil_columns": lambda temp, _, surface: temp.size * len(surface) * (12 + 2 * DIV),
    "gauss_seidel": lambda phi, *_: phi.size * 60 * 10,
    "ldl_solve": lambda a, _: len(a) ** 3 / 3,
    "seirs_rk4": lambda y, _, steps: steps * (130 + 3 * (FN + DIV)),
    "kalman_filter": lambda observations, *_: len(observations) * 2500,
    "hmc_logistic": lambda x, _, p, u: len(p) * 13 * (4 * x.size + len(x) * (FN + DIV)),
    "position_fixes": lambda _, ranges: ranges.size * 3 * (60 + 4 * DIV),
    "causal_attention": lambda x, *_: x.size * (8 * x.shape[2] + 2 * x.shape[1]) / 2,
    "mlp_epoch": lambda x, y, w1, b1, w2, b2: len(x) * (4 * w1.size + 6 * w2.size),
    "conjugate_gradient": lambda data, i, p, b: 70 * (2 * data.size + 10 * b.size),
    "deposit_particles": lambda pos, *_: len(pos) * 36,
    "cholesky_rows": lambda a: len(a) ** 3 / 3,
    "lu_pivoted": lambda a: 2 * len(a) ** 3 / 3,
    "back_substitution": lambda upper, loads: upper.size * len(loads),
    "triangular_update": lambda _, b, scale: b.size * len(b),
    "rank_k_update": lambda gram, samples, *_: gram.size * samples.shape[1],
    "column_covariance": lambda data: data.size * data.shape[1],
    "gram_schmidt": lambda a: 2 * a.size * a.shape[1],
    "levinson_durbin": lambda r: 2 * r.size**2,
    "top_singular_vector": lambda a, _, steps: 4 * a.size * steps,
    "markov_both_ways": lambda a, *rest: 4 * a.size * rest[-1],
    "quasi_newton_step": lambda a, *_: 9 * a.size,
    "damped_forces": lambda a, *_: 6 * a.size,
    "logistic_descent": lambda a, _, steps: 4 * a.size * steps,
    "burgers_1d": lambda u, steps: u.size * steps * 9,
    "jacobi_plate": lambda t, steps: t.size * steps * 4,
    "heat_block": lambda t, steps: t.size * steps * 9,
    "maxwell_yee": lambda ez, hx, hy, pulse: ez.size * len(pulse) * 11,
    "driven_cavity": lambda u, v, p, steps, *_: u.size * steps * (140 + 9 * DIV),
    "adi_diffusion": lambda u, steps: u.size * steps * 2 * (8 + DIV),
    "recursive_blur": lambda image: image.size * 20,
    "envelope_follower": lambda signals: signals.size * 6,
    "matrix_chain": lambda dims: dims.size**3 * 5 / 6,
    "local_alignment": lambda a, b: a.size * b.size * 8 / 2,
    "knapsack": lambda weights, _, capacity: weights.size * capacity * 2,
    "viterbi": lambda transition, _, symbols: transition.size * symbols.size * 2,
    "shortest_paths": lambda distance: 2 * len(distance) ** 3 / 2,
    "crc32": lambda message: message.size * 4,
    "morton_codes": lambda x, _: x.size * 26 / 2,
    "conv_layer": lambda images, filters, _: 2 * images[..., 0].size * filters.size / 2,
    "max_pool": lambda images: images.size * 9 / 4 / 2,
    "point_spread": lambda image, kernel: 2 * image.size * kernel.size,
    "match_template": lambda image, template: 3 * (len(image) - 11) ** 2 * template.size,
    "gauge_plaquettes": lambda links, _: links.size * 3 * 24,
    "pagerank": lambda weights, s, starts, steps: 2 * weights.size * steps,
    "ring_means": lambda intensity, *_: intensity.size * 16,
    "energy_spectrum": lambda energy, *_: energy.size * 10,
    "julia_escape": lambda x, y, _, steps: x.size * y.size * steps * 10 / 3,
    "newton_basins": lambda x, y: x.size * y.size * 10 * (30 + 3 * DIV),
}
# The programs whose every step must read their matrix again. The steps are their last argument.
_REREADING = ("top_singular_vector", "markov_both_ways", "logistic_descent")


class Roof(NamedTuple):
    operations_per_s: float  # In float64. The table above halves the count for 32-bit elements.
    bytes_per_s: float
    cache_bytes: int

    def seconds(self, program: Program, size: str) -> float:
        arguments = program.arguments(size)
        uncached = max(sum(map(_bytes, leaves(arguments))) - self.cache_bytes, 0)
        reads = arguments[-1] if program.name in _REREADING else 1
        arithmetic = OPERATIONS[program.name](*arguments) / self.operations_per_s
        return float(max(arithmetic, reads * uncached / self.bytes_per_s))


def _bytes(argument: Any) -> int:
    return argument.nbytes if isinstance(argument, np.ndarray) else 0


def measure_roof() -> Roof:
    """By NumPy's own threaded BLAS: a large product of matrices, and of a matrix and a vector."""

    def best(work: Callable[[], Any]) -> float:
        return min(timeit.repeat(work, number=1, repeat=5))

    (left, right), tall = np.ones((2, 1500, 1500)), np.ones((12_000, 4000))
    return Roof(
        2 * len(left) ** 3 / best(lambda: left @ right),
        tall.nbytes / best(lambda: tall @ tall[0]),
        ctypes.CDLL(None).sysconf(_SC_LEVEL3_CACHE_SIZE),
    )
