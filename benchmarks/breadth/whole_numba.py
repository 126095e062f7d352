"""Numba ports of the functions in `whole`."""

import numba
import numpy as np

parallel = numba.njit(parallel=True, fastmath=True, cache=True)
PARTS = numba.get_num_threads()  # Of a reduction, each with sums of its own.


@parallel
def mixture_step(x, means, variances, weights):
    n, (groups, width) = len(x), means.shape
    sums = np.zeros((PARTS, 3, groups, width))
    for part in numba.prange(PARTS):
        offsets, p = np.empty(groups), np.empty(groups)
        scales, mine = np.empty((groups, width)), np.zeros((3, groups, width))
        for g in range(groups):
            offsets[g] = np.log(weights[g])
            for d in range(width):
                offsets[g] -= 0.5 * np.log(variances[g, d])
                scales[g, d] = 0.5 / variances[g, d]
        for i in range(part * n // PARTS, (part + 1) * n // PARTS):
            top, total = -1e300, 0.0
            for g in range(groups):
                p[g] = offsets[g]
                for d in range(width):
                    p[g] -= (x[i, d] - means[g, d]) ** 2 * scales[g, d]
                top = max(top, p[g])
            for g in range(groups):
                p[g] = np.exp(p[g] - top)
                total += p[g]
            for g in range(groups):
                share = p[g] / total
                for d in range(width):
                    mine[0, g, d] += share
                    mine[1, g, d] += share * x[i, d]
                    mine[2, g, d] += share * x[i, d] ** 2
        sums[part] = mine
    centres, spreads = np.empty_like(means), np.empty_like(means)
    for g in range(groups):
        for d in range(width):
            mass = first = second = 0.0
            for part in range(PARTS):
                mass += sums[part, 0, g, d]
                first += sums[part, 1, g, d]
                second += sums[part, 2, g, d]
            centres[g, d] = first / mass
            spreads[g, d] = second / mass - centres[g, d] ** 2
    return centres, spreads


@parallel
def swirl(image, strength):
    n = len(image)
    out = np.empty((n, n))
    for row in numba.prange(n):
        for column in range(n):
            y, x = 2 * row / (n - 1) - 1, 2 * column / (n - 1) - 1
            angle = strength * np.exp(-4 * (x * x + y * y))
            cos, sin = np.cos(angle), np.sin(angle)
            u = min(max((x * cos - y * sin + 1) * (n - 1) / 2, 0), n - 1.001)
            v = min(max((x * sin + y * cos + 1) * (n - 1) / 2, 0), n - 1.001)
            i, j = int(v), int(u)
            s, t = v - i, u - j
            top = image[i, j] * (1 - t) + image[i, j + 1] * t
            bottom = image[i + 1, j] * (1 - t) + image[i + 1, j + 1] * t
            out[row, column] = top * (1 - s) + bottom * s
    return out


@parallel
def pair_counts(points):
    n = len(points)
    counts = np.zeros((PARTS, 64), np.int64)
    for part in numba.prange(PARTS):
        slots = np.empty(n, np.int32)
        for i in range(part * n // PARTS, (part + 1) * n // PARTS):
            for j in range(n):
                square = 0.0
                for d in range(3):
                    gap = points[i, d] - points[j, d]
                    square += (gap - np.rint(gap)) ** 2
                slots[j] = min(np.sqrt(square) * 100, 50)
            for slot in slots:
                counts[part, slot] += 1
    return counts.sum(axis=0)[:50]


@parallel
def equalise(image):
    pixels = image.reshape(-1, 3)
    n = len(pixels)
    counts, tables = np.zeros((PARTS, 3, 256), np.int64), np.empty((3, 256), np.uint8)
    for part in numba.prange(PARTS):
        for i in range(part * n // PARTS, (part + 1) * n // PARTS):
            for k in range(3):
                counts[part, k, pixels[i, k]] += 1
    for k in range(3):
        total = 0
        for level in range(256):
            for part in range(PARTS):
                total += counts[part, k, level]
            tables[k, level] = 255 * total // n
    out = np.empty_like(pixels)
    for i in numba.prange(n):
        for k in range(3):
            out[i, k] = tables[k, pixels[i, k]]
    return out.reshape(image.shape)


@parallel
def _turned(psi):
    out = np.empty_like(psi)
    for i in numba.prange(len(psi)):
        angle = 0.01 * (psi[i].real ** 2 + psi[i].imag ** 2)
        out[i] = psi[i] * complex(np.cos(angle), np.sin(angle))
    return out


def split_step(psi, k2):
    """Numba has no FFT."""
    drift = np.exp(-0.005j * k2)
    for _ in range(10):
        psi = np.fft.ifft(drift * np.fft.fft(_turned(psi)))
    return psi


@parallel
def rank_correlation(x):
    rows, n = x.shape
    ranks = np.empty((rows, n))
    for row in numba.prange(rows):
        for rank, place in enumerate(np.argsort(x[row])):
            ranks[row, place] = rank - (n - 1) / 2
    return ranks @ ranks.T / (n * (n * n - 1.0) / 12)
