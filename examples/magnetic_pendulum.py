"""Physics: on which of three magnets does a pendulum come to rest, for each starting point?

    python examples/magnetic_pendulum.py [picture.png]

The picture needs Matplotlib.
"""

import sys
from timeit import timeit

import numpy as np

import numfuse as nf

ANGLES = np.pi / 2 + 2 * np.pi * np.arange(3) / 3
MAGNETS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


@nf.jit(strict=True)
def swing(x: np.ndarray, y: np.ndarray, steps: int = 900, dt: float = 0.04) -> tuple:
    """The nearest magnet at the end, and the length of the way there."""
    vx, vy, way = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x)
    for _ in range(steps):
        ax, ay = -0.5 * x - 0.2 * vx, -0.5 * y - 0.2 * vy
        for mx, my in MAGNETS:
            square = (mx - x) ** 2 + (my - y) ** 2 + 0.09
            pull = 1 / (square * np.sqrt(square))
            ax += pull * (mx - x)
            ay += pull * (my - y)
        vx += dt * ax
        vy += dt * ay
        x, y = x + dt * vx, y + dt * vy
        way += dt * np.sqrt(vx * vx + vy * vy)
    distances = np.stack([(mx - x) ** 2 + (my - y) ** 2 for mx, my in MAGNETS])
    return distances.argmin(axis=0), way


def starts(pixels: int) -> tuple[np.ndarray, ...]:
    return np.meshgrid(np.linspace(-3, 3, pixels), np.linspace(3, -3, pixels))


def draw(path: str) -> None:
    from matplotlib.image import imsave

    magnet, way = swing(*starts(480))
    colours = np.array([[0.98, 0.72, 0.2], [0.85, 0.25, 0.35], [0.2, 0.6, 0.85]])
    imsave(path, colours[magnet] * (1 - 0.8 * way / way.max())[..., None])


def main() -> None:
    x, y = starts(80)
    # The motion is chaotic, so one differing bit would send a pendulum to another magnet.
    np.testing.assert_equal(swing(x, y), swing.__wrapped__(x, y))
    plain, fast = (timeit(lambda f=f: f(x, y), number=1) for f in (swing.__wrapped__, swing))
    print(f"{x.size} pendulums end as in NumPy, {plain / fast:.1f}x sooner.")
    if sys.argv[1:]:
        draw(sys.argv[1])


if __name__ == "__main__":
    main()
