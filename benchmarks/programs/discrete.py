"""Integer programs: dynamic programming, shortest paths and bit-twiddling."""

import numpy as np

CRC_POLYNOMIAL = 0xEDB88320
NO_ROAD = 1_000_000


def matrix_chain(dims):
    """Fewest multiplications for every run of a chain of matrices with these dimensions."""
    n = len(dims) - 1
    cost = np.zeros((n, n), dtype=np.int64)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            best = cost[i + 1, j] + dims[i] * dims[i + 1] * dims[j + 1]
            for k in range(i + 1, j):
                best = min(best, cost[i, k] + cost[k + 1, j] + dims[i] * dims[k + 1] * dims[j + 1])
            cost[i, j] = best
    return cost


def local_alignment(a, b, match=2, mismatch=-1, gap=2):
    """Smith-Waterman scores of two sequences, and the best of them."""
    score = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = score[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            score[i, j] = max(0, diagonal, score[i - 1, j] - gap, score[i, j - 1] - gap)
    return score, score.max()


def knapsack(weights, values, capacity):
    """The best total value for every capacity, taking each item at most once."""
    best = np.zeros(capacity + 1, dtype=np.int64)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best


def viterbi(log_transition, log_emission, symbols):
    """The likeliest path through a hidden Markov model, and its log-probability."""
    n = len(symbols)
    came_from = np.zeros((n, len(log_transition)), dtype=np.int64)
    score = log_emission[:, symbols[0]]
    for t in range(1, n):
        candidates = score[:, None] + log_transition
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emission[:, symbols[t]]
    path = np.empty(n, dtype=np.int64)
    path[-1] = score.argmax()
    for t in range(n - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path, score.max()


def shortest_paths(distance):
    """All-pairs shortest paths by Floyd and Warshall's method, in place."""
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k, None] + distance[k])
    return distance


def crc32(message):
    """The checksum of zip files, one bit at a time."""
    crc = 0xFFFFFFFF
    for byte in message:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ CRC_POLYNOMIAL if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


def morton_codes(x, y):
    """Positions along a Z-order curve: the bits of two 16-bit coordinates, interleaved."""
    code = np.zeros_like(x)
    for bit in range(16):
        code |= ((x >> bit) & 1) << (2 * bit)
        code |= ((y >> bit) & 1) << (2 * bit + 1)
    return code


def matrix_chain_args(scale=1.0):
    return (np.random.default_rng(1101).integers(2, 100, int(100 * scale ** (1 / 3))),)


def local_alignment_args(scale=1.0):
    rng = np.random.default_rng(1102)
    n = int(300 * scale**0.5)
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, n + 9, dtype=np.uint8)


def knapsack_args(scale=1.0):
    rng = np.random.default_rng(1103)
    n, capacity = int(10_000 * scale**0.6), int(10_000 * scale**0.4)
    return rng.integers(1, 200, n), rng.integers(1, 1000, n), capacity


def viterbi_args(scale=1.0):
    rng = np.random.default_rng(1104)
    states, alphabet = int(96 * scale**0.2), 20
    transition = rng.dirichlet(np.ones(states), states)
    emission = rng.dirichlet(np.ones(alphabet), states)
    return np.log(transition), np.log(emission), rng.integers(0, alphabet, int(4000 * scale**0.7))


def shortest_paths_args(scale=1.0):
    rng = np.random.default_rng(1105)
    n = int(600 * scale ** (1 / 3))
    distance = rng.integers(1, 100, (n, n), dtype=np.int32)
    distance[rng.random((n, n)) < 0.9] = NO_ROAD
    np.fill_diagonal(distance, 0)
    return (distance,)


def crc32_args(scale=1.0):
    return (np.random.default_rng(1106).integers(0, 256, int(120_000 * scale), dtype=np.uint8),)


def morton_codes_args(scale=1.0):
    rng = np.random.default_rng(1107)
    return tuple(rng.integers(0, 1 << 16, int(2_000_000 * scale), dtype=np.uint32) for _ in "xy")


WORKLOADS = [
    (matrix_chain, matrix_chain_args, 0.0),
    (local_alignment, local_alignment_args, 0.0),
    (knapsack, knapsack_args, 0.0),
    (viterbi, viterbi_args, 1e-12),
    (shortest_paths, shortest_paths_args, 0.0),
    (crc32, crc32_args, 0.0),
    (morton_codes, morton_codes_args, 0.0),
]
