"""Biology: finds a mutated gene in a genome by Smith-Waterman alignment, in plain loops."""

from timeit import timeit

import numpy as np

import numfuse as nf


@nf.jit(strict=True)
def align(gene: np.ndarray, genome: np.ndarray, gap: int = 3) -> list[tuple[int, int]]:
    """The pairs of positions that the best local alignment puts side by side."""
    score = np.zeros((len(gene) + 1, len(genome) + 1), np.int32)
    for i in range(1, len(gene) + 1):
        for j in range(1, len(genome) + 1):
            paired = score[i - 1, j - 1] + (2 if gene[i - 1] == genome[j - 1] else -2)
            score[i, j] = max(0, paired, score[i - 1, j] - gap, score[i, j - 1] - gap)

    i, j = divmod(int(score.argmax()), score.shape[1])
    pairs = []
    while score[i, j] > 0:
        if score[i, j] == score[i - 1, j] - gap:
            i -= 1
        elif score[i, j] == score[i, j - 1] - gap:
            j -= 1
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    return pairs[::-1]


def main() -> None:
    rng = np.random.default_rng(0)
    genome = rng.choice(np.frombuffer(b"ACGT", np.uint8), 2000)
    gene = np.delete(genome[1200:1272], [20, 21, 50])
    gene[[5, 33, 60]] = list(b"ACG")

    pairs = align(gene, genome)
    assert pairs == align.__wrapped__(gene, genome)
    for sequence, places in zip((gene, genome), np.transpose(pairs), strict=True):
        print(f"{places[0]:5} {sequence[places].tobytes().decode()}")
    plain, fast = (
        timeit(lambda f=f: f(gene, genome), number=1) for f in (align.__wrapped__, align)
    )
    print(f"Aligned as in NumPy, {plain / fast:.0f}x sooner.")


if __name__ == "__main__":
    main()
