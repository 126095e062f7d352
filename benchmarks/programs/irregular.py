"""Work whose shape depends on data, or comes in tiny pieces: sparse rows, histograms, masks."""

import numpy as np


def gauge_plaquettes(links_x, links_y):
    """The product of the 3 by 3 complex links around each square of a periodic lattice."""
    n, m = links_x.shape[:2]
    loops = np.empty_like(links_x)
    for i in range(n):
        for j in range(m):
            outward = links_x[i, j] @ links_y[(i + 1) % n, j]
            homeward = links_y[i, j] @ links_x[i, (j + 1) % m]
            loops[i, j] = outward @ homeward.conj().T
    return loops


def pagerank(weights, sources, starts, iterations, damping=0.85):
    """Rank the nodes of a graph whose incoming links are stored as sparse rows."""
    n = len(starts) - 1
    rank = np.full(n, 1 / n)
    for _ in range(iterations):
        incoming = np.empty(n)
        for node in range(n):
            links = slice(starts[node], starts[node + 1])
            incoming[node] = weights[links] @ rank[sources[links]]
        rank = (1 - damping) / n + damping * incoming
    return rank


def ring_means(intensity, radius, edges):
    """Mean detector intensity in each ring, selected with a mask."""
    means = np.empty(len(edges) - 1)
    for ring in range(len(means)):
        inside = (radius >= edges[ring]) & (radius < edges[ring + 1])
        means[ring] = intensity[inside].mean()
    return means


def energy_spectrum(energy, weight, bins):
    """The number of events in each energy bin, and their mean weight."""
    counts, edges = np.histogram(energy, bins)
    totals, _ = np.histogram(energy, bins, weights=weight)
    return counts, totals / np.maximum(counts, 1), edges


def julia_escape(x, y, c, max_iter):
    """How many iterations of z * z + c each point of a grid survives."""
    z = x + 1j * y[:, None]
    counts = np.zeros(z.shape, dtype=np.int64)
    for _ in range(max_iter):
        alive = np.abs(z) < 2
        z[alive] = z[alive] ** 2 + c
        counts += alive
    return counts


def newton_basins(x, y, tol=1e-9, max_iter=40):
    """Newton's method for z**3 = 1 from each point of a grid, dropping points as they converge."""
    z = (x + 1j * y[:, None]).ravel()
    index = np.arange(z.size)
    roots, steps = np.zeros_like(z), np.full(z.size, max_iter)
    for iteration in range(max_iter):
        change = (z**3 - 1) / (3 * z**2)
        z = z - change
        done = np.abs(change) < tol
        roots[index[done]] = z[done]
        steps[index[done]] = iteration
        z, index = z[~done], index[~done]
        if z.size == 0:
            break
    return roots.reshape(len(y), len(x)), steps.reshape(len(y), len(x))


def gauge_plaquettes_args(scale=1.0):
    rng = np.random.default_rng(1301)
    n = int(140 * scale**0.5)
    shape = (n, n + 1, 3, 3)
    return tuple(rng.normal(size=shape) + 1j * rng.normal(size=shape) for _ in "xy")


def pagerank_args(scale=1.0):
    rng = np.random.default_rng(1302)
    n = int(16_000 * scale)
    starts = np.concatenate([[0], np.cumsum(rng.geometric(1 / 24, n) - 1)])
    sources = rng.integers(0, n, starts[-1], dtype=np.int32)
    return 1 / np.bincount(sources, minlength=n)[sources], sources, starts, 4


def ring_means_args(scale=1.0):
    rng = np.random.default_rng(1303)
    n, rings = int(1_000_000 * scale**0.8), int(100 * scale**0.2)
    return rng.random(n), rng.random(n), np.linspace(0, 1, rings + 1) ** 0.7


def energy_spectrum_args(scale=1.0):
    rng = np.random.default_rng(1304)
    n = int(6_000_000 * scale)
    return rng.gamma(3.0, size=n), rng.random(n), 256


def julia_escape_args(scale=1.0):
    # Iteration magnifies rounding. Few enough steps are taken that the counts do not depend on it.
    n = int(500 * scale**0.5)
    return np.linspace(-1.5, 1.5, n + n // 2), np.linspace(-1, 1, n), -0.12 + 0.75j, 50


def newton_basins_args(scale=1.0):
    n = int(640 * scale**0.5)
    return np.linspace(-1.93, 2.11, n), np.linspace(-2.07, 1.89, n)


WORKLOADS = [
    (gauge_plaquettes, gauge_plaquettes_args, 1e-12),
    (pagerank, pagerank_args, 1e-12),
    (ring_means, ring_means_args, 1e-11),
    (energy_spectrum, energy_spectrum_args, 1e-10),
    (julia_escape, julia_escape_args, 0.0),
    (newton_basins, newton_basins_args, 1e-12),
]
