"""Numba ports of the integer programs."""

import numpy as np
from numba import int32, prange, uint32

from benchmarks.programs.discrete import CRC_POLYNOMIAL
from benchmarks.programs.numba_support import add_scaled, parallel, serial

PIVOTS = 32  # Intermediate vertices applied to a row while it is in cache. An estimate.


@serial
def matrix_chain(dims):
    # Each finished entry is pushed into the rest of its row, so that the inner loop is contiguous.
    n = len(dims) - 1
    cost = np.zeros((n, n), np.int64)
    for i in range(n - 2, -1, -1):
        cost[i, i + 1 :] = np.iinfo(np.int64).max
        for k in range(i, n - 1):
            row, right, last = cost[i, k + 1 :], cost[k + 1, k + 1 :], dims[k + 2 :]
            left, area = cost[i, k], dims[i] * dims[k + 1]
            for j in range(len(row)):
                row[j] = min(row[j], left + right[j] + area * last[j])
    return cost


@serial
def alignment_scores(a, b, match, mismatch, gap):
    score = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(len(a)):
        above, row, letter = score[i], score[i + 1], a[i]
        for j in range(len(b)):
            diagonal = int32(above[j] + (match if letter == b[j] else mismatch))
            row[j + 1] = max(int32(0), diagonal, int32(above[j + 1] - gap))
        # With the gaps added back, the recurrence along the row is only a running maximum.
        peak = 0
        for j in range(len(row)):
            peak = max(peak, row[j] + gap * j)
            row[j] = peak - gap * j
    return score


def local_alignment(a, b, match=2, mismatch=-1, gap=2):
    score = alignment_scores(a, b, match, mismatch, gap)
    return score, score.max()


@serial
def knapsack(weights, values, capacity):
    best, new = np.zeros(capacity + 1, np.int64), np.empty(capacity + 1, np.int64)
    for item in range(len(weights)):
        weight, value = weights[item], values[item]
        for i in range(min(weight, capacity + 1)):
            new[i] = best[i]
        without, out = best[weight:], new[weight:]
        for i in range(len(out)):
            out[i] = max(without[i], best[i] + value)
        best, new = new, best
    return best


@serial
def viterbi(log_transition, log_emission, symbols):
    # Only the scores are kept. The way back is found again, for the one state per step on the path.
    n, states = len(symbols), len(log_transition)
    emission = log_emission.T.copy()
    scores = np.full((n, states), -np.inf)
    scores[0] = emission[symbols[0]]
    for t in range(1, n):
        before, best = scores[t - 1], scores[t]
        for i in range(0, states, 4):  # Four predecessors per pass; the last may be repeated.
            k, m, p = min(i + 1, states - 1), min(i + 2, states - 1), min(i + 3, states - 1)
            a, b, c, d = before[i], before[k], before[m], before[p]
            for j in range(states):
                first = max(a + log_transition[i, j], b + log_transition[k, j])
                second = max(c + log_transition[m, j], d + log_transition[p, j])
                best[j] = max(best[j], max(first, second))
        add_scaled(best, 1.0, emission[symbols[t]])
    path = np.empty(n, np.int64)
    path[-1] = scores[-1].argmax()
    for t in range(n - 1, 0, -1):
        path[t - 1] = (scores[t - 1] + log_transition[:, path[t]]).argmax()
    return path, scores[-1].max()


@serial
def relax(distance, i, k):
    row, onward, to_k = distance[i], distance[k], distance[i, k]
    for j in range(len(row)):
        row[j] = min(row[j], int32(to_k + onward[j]))


@parallel
def shortest_paths(distance):
    n = len(distance)
    for lo in range(0, n, PIVOTS):
        hi = min(lo + PIVOTS, n)
        for k in range(lo, hi):
            for i in range(lo, hi):
                if i != k:
                    relax(distance, i, k)
        for other in prange(n):
            if not lo <= other < hi:
                for pivot in range(lo, hi):
                    relax(distance, other, pivot)
    return distance


@serial
def crc32(message):
    table = np.empty(256, np.uint32)
    for byte in range(256):
        entry = byte
        for _ in range(8):
            entry = (entry >> 1) ^ (CRC_POLYNOMIAL & -(entry & 1))
        table[byte] = entry
    crc = 0xFFFFFFFF
    for i in range(len(message)):
        crc = (crc >> 8) ^ table[(crc ^ message[i]) & 255]
    return crc ^ 0xFFFFFFFF


@serial
def spread_bits(v):
    v = uint32(v & 0xFFFF)
    v = uint32((v | v << 8) & 0x00FF00FF)
    v = uint32((v | v << 4) & 0x0F0F0F0F)
    v = uint32((v | v << 2) & 0x33333333)
    return uint32((v | v << 1) & 0x55555555)


@parallel
def morton_codes(x, y):
    code = np.empty_like(x)
    for i in prange(len(x)):
        code[i] = spread_bits(x[i]) | spread_bits(y[i]) << 1
    return code
