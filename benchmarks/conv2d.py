"""Times `nf.conv2d` on the distinct layers of ResNet-50, against JAX and PyTorch if installed.

Each tool runs in a process of its own, as their idle threads would slow the others. A ratio is the
faster peer's time over numfuse's. Every result is checked against sums in float64 at some pixels.
"""

import argparse
import importlib.util
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np

import numfuse
from benchmarks.calls import seconds_per_call

# Image side, input channels, output channels, filter side, stride; as in torchvision's model.
LAYERS = [(224, 3, 64, 7, 2), (56, 64, 64, 1, 1)]
for _side, _width in ((56, 64), (28, 128), (14, 256), (7, 512)):
    if _side < 56:
        LAYERS += [
            (2 * _side, 2 * _width, _width, 1, 1),
            (2 * _side, _width, _width, 3, 2),
            (2 * _side, 2 * _width, 4 * _width, 1, 2),
        ]
    LAYERS += [
        (_side, 4 * _width, _width, 1, 1),
        (_side, _width, _width, 3, 1),
        (_side, _width, 4 * _width, 1, 1),
    ]


def numfuse_call(x: Any, w: Any, stride: int, pad: int) -> Callable[[], Any]:
    return lambda: numfuse.conv2d(x, w, stride, pad)


def jax_call(x: Any, w: Any, stride: int, pad: int) -> Callable[[], Any]:
    import jax

    layout, x, w = ("NHWC", "HWIO", "NHWC"), jax.device_put(x), jax.device_put(w)
    convolve = jax.jit(
        lambda x, w: jax.lax.conv_general_dilated(
            x, w, (stride, stride), [(pad, pad)] * 2, dimension_numbers=layout
        )
    )
    return lambda: convolve(x, w).block_until_ready()


def torch_call(x: Any, w: Any, stride: int, pad: int) -> Callable[[], Any]:
    """In the channels-last format, which holds the images as numfuse does."""
    import torch

    x, w = torch.from_numpy(x).permute(0, 3, 1, 2), torch.from_numpy(w).permute(3, 2, 0, 1)
    w = w.contiguous(memory_format=torch.channels_last)
    return lambda: torch.conv2d(x, w, None, stride, pad).permute(0, 2, 3, 1)


TOOLS = {"numfuse": numfuse_call, "jax": jax_call, "torch": torch_call}


def seconds(tool: str, batch: int, budget_s: float) -> list[float]:
    random, times = np.random.default_rng(0), []
    for side, inputs, outputs, taps, stride in LAYERS:
        x = random.random((batch, side, side, inputs), np.float32)
        w = random.random((taps, taps, inputs, outputs), np.float32)
        call = TOOLS[tool](x, w, stride, pad := taps // 2)
        got, padded = np.asarray(call())[-1], np.pad(x[-1], [(pad, pad), (pad, pad), (0, 0)])
        for k in (0, len(got) // 2, len(got) - 1):
            window = padded[k * stride :, k * stride :][:taps, :taps].astype(float)
            np.testing.assert_allclose(got[k, k], np.einsum("hwi,hwio", window, w), rtol=1e-4)
        times.append(seconds_per_call(call, (), budget_s))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--budget", type=float, default=0.05, help="seconds for each timing")
    options = parser.parse_args()
    times = {}
    for tool in filter(importlib.util.find_spec, TOOLS):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            times[tool] = process.submit(seconds, tool, options.batch, options.budget).result()
    rows = [
        (*row, min(row[1:], default=np.nan) / row[0]) for row in zip(*times.values(), strict=True)
    ]
    names = [f"{n}x{n}x{i} -> {o}, {k}x{k}/{s}" for n, i, o, k, s in LAYERS]
    rows.append(tuple(map(statistics.geometric_mean, zip(*rows, strict=True))))
    print(f"{'':28}", *(f"{tool + ' us':>11}" for tool in times), f"{'ratio':>6}")
    for name, (*row, ratio) in zip([*names, "geometric mean"], rows, strict=True):
        print(f"{name:28}", *(f"{time * 1e6:11.0f}" for time in row), f"{ratio:6.2f}")


if __name__ == "__main__":
    main()
