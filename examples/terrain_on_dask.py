"""Geoscience: erodes a landscape and covers its peaks with snow, in tiles, on a Dask cluster.

It needs `pip install "dask[array,distributed]"`.
"""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import numfuse as nf

STEPS = 20


@nf.jit(strict=True)
def erode(height: np.ndarray) -> np.ndarray:
    """Soil creeps downhill, and faster on steep slopes. Each step reaches one cell further."""
    h = height.copy()  # Dask's blocks must not be changed.
    for _ in range(STEPS):
        south, east = h[1:, 1:-1] - h[:-1, 1:-1], h[1:-1, 1:] - h[1:-1, :-1]
        south, east = (slope * np.minimum(0.05 + slope * slope, 0.2) for slope in (south, east))
        h[1:-1, 1:-1] += south[1:] - south[:-1] + east[:, 1:] - east[:, :-1]
    return h


@nf.jit(strict=True)
def snow_cover(height: np.ndarray) -> np.ndarray:
    return np.clip((height - 0.5) * 20, 0, 1)


def forecast(height: np.ndarray, tile: int) -> da.Array:
    # With `meta`, Dask need not call the functions on empty arrays to learn their dtypes.
    meta = np.empty((0, 0))
    tiles = da.from_array(height, chunks=tile)
    eroded = tiles.map_overlap(erode, depth=STEPS, boundary="none", meta=meta)
    return eroded.map_blocks(snow_cover, meta=meta)


def main() -> None:
    height = np.random.default_rng(0).random((800, 800))
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        snow = forecast(height, 200).compute()
    np.testing.assert_array_equal(snow, snow_cover.__wrapped__(erode.__wrapped__(height)))
    print(f"Snow covers {snow.mean():.1%} of the land, as in NumPy.")


if __name__ == "__main__":
    main()
