"""Numba ports of the irregular programs. Histograms are kept per thread and added at the end."""

import numpy as np
from numba import get_num_threads, prange, uint32

from benchmarks.programs.numba_support import inline, parallel, serial, share

LANES = 64  # Grid points that iterate together in one vector loop. An estimate.
RING_CELLS = 2048  # Entries in the table from radius to ring. An estimate.


@inline
def multiply_3x3(a, b, out):
    for i in range(3):
        for j in range(3):
            out[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j]


@serial
def plaquette_row(x_here, y_here, y_next, loops):
    m = len(loops)
    outward, homeward, adjoint = np.empty((3, 3, 3), np.complex128)
    for j in range(m):
        multiply_3x3(x_here[j], y_next[j], outward)
        multiply_3x3(y_here[j], x_here[j + 1 if j + 1 < m else 0], homeward)
        for a in range(3):
            for b in range(3):
                adjoint[a, b] = homeward[b, a].conjugate()
        multiply_3x3(outward, adjoint, loops[j])


@parallel
def gauge_plaquettes(links_x, links_y):
    n = len(links_x)
    loops = np.empty_like(links_x)
    for i in prange(n):
        plaquette_row(links_x[i], links_y[i], links_y[(np.int64(i) + 1) % n], loops[i])
    return loops


@parallel
def pagerank_step(weights, sources, starts, rank, damping):
    n = len(rank)
    new = np.empty(n)
    for node in prange(n):
        incoming = 0.0
        for link in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            incoming += weights[link] * rank[uint32(sources[link])]
        new[node] = (1 - damping) / n + damping * incoming
    return new


@serial
def pagerank(weights, sources, starts, iterations, damping=0.85):
    n = len(starts) - 1
    rank = np.full(n, 1 / n)
    for _ in range(iterations):
        rank = pagerank_step(weights, sources, starts, rank, damping)
    return rank


@serial
def ring_table(edges, per_unit):
    """A ring at or before each cell of a uniform grid, with half a cell to spare for rounding."""
    table, ring = np.empty(RING_CELLS + 1, np.uint32), 0
    for cell in range(RING_CELLS + 1):
        while edges[ring + 1] <= edges[0] + (cell - 0.5) / per_unit:
            ring += 1
        table[cell] = ring
    return table


@parallel
def ring_sums(intensity, radius, edges, parts):
    low, high = edges[0], edges[-1]
    per_unit = RING_CELLS / (high - low)
    first_ring = ring_table(edges, per_unit)
    sums = np.zeros((parts, len(edges) - 1, 2))
    for part in prange(parts):
        for i in share(len(radius), part, parts):
            r = radius[i]
            if low <= r < high:
                ring = np.int64(first_ring[uint32((r - low) * per_unit)])
                while r >= edges[ring + 1]:
                    ring += 1
                sums[part, ring, 0] += intensity[i]
                sums[part, ring, 1] += 1.0
    return sums


def ring_means(intensity, radius, edges):
    totals, counts = ring_sums(intensity, radius, edges, get_num_threads()).sum(axis=0).T
    return totals / counts


@parallel
def spectrum_sums(energy, weight, edges, parts):
    bins = len(edges) - 1
    counts, totals = np.zeros((parts, bins), np.int64), np.zeros((parts, bins))
    low, per_unit = edges[0], bins / (edges[-1] - edges[0])
    for part in prange(parts):
        for i in share(len(energy), part, parts):
            k = min(int((energy[i] - low) * per_unit), bins - 1)
            if energy[i] < edges[k]:
                k -= 1
            elif energy[i] >= edges[k + 1] and k < bins - 1:
                k += 1
            counts[part, k] += 1
            totals[part, k] += weight[i]
    return counts, totals


def energy_spectrum(energy, weight, bins):
    # NumPy's min and max are vectorised; without fastmath, Numba's are not.
    edges = np.linspace(energy.min(), energy.max(), bins + 1)
    counts, totals = (
        a.sum(axis=0) for a in spectrum_sums(energy, weight, edges, get_num_threads())
    )
    return counts, totals / np.maximum(counts, 1), edges


@serial
def julia_row(x, y, c, max_iter, counts):
    re, im = np.empty(LANES), np.empty(LANES)
    for lo in range(0, len(x), LANES):
        out = counts[lo : lo + LANES]
        for j in range(len(out)):
            re[j], im[j], out[j] = x[lo + j], y, 0
        for _ in range(max_iter):
            survivors = 0
            for j in range(len(out)):
                a, b = re[j], im[j]
                alive = a * a + b * b < 4
                re[j] = a * a - b * b + c.real if alive else a
                im[j] = 2 * a * b + c.imag if alive else b
                out[j] += alive
                survivors += alive
            if not survivors:
                break


@parallel
def julia_escape(x, y, c, max_iter):
    counts = np.empty((len(y), len(x)), np.int64)
    for i in prange(len(y)):
        julia_row(x, y[i], c, max_iter, counts[i])
    return counts


@serial
def newton_row(x, y, tol, max_iter, roots, steps):
    re, im = np.empty(LANES), np.empty(LANES)
    for lo in range(0, len(x), LANES):
        out = steps[lo : lo + LANES]
        for j in range(len(out)):
            re[j], im[j], out[j] = x[lo + j], y, max_iter
        for iteration in range(max_iter):
            running = 0
            for j in range(len(out)):
                z, before = complex(re[j], im[j]), out[j]
                square = z * z
                scaled = (square * z - 1) * square.conjugate()
                factor = 1 / (3 * (square.real**2 + square.imag**2))
                a, b = scaled.real * factor, scaled.imag * factor
                active = before == max_iter
                done = active & (a * a + b * b < tol * tol)
                re[j] = z.real - a if active else z.real
                im[j] = z.imag - b if active else z.imag
                out[j] = iteration if done else before
                running += active ^ done
            if not running:
                break
        for j in range(len(out)):
            roots[lo + j] = complex(re[j], im[j]) if out[j] < max_iter else 0j


@parallel
def newton_basins(x, y, tol=1e-9, max_iter=40):
    roots, steps = np.empty((len(y), len(x)), np.complex128), np.empty((len(y), len(x)), np.int64)
    for i in prange(len(y)):
        newton_row(x, y[i], tol, max_iter, roots[i], steps[i])
    return roots, steps
