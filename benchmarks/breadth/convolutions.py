"""`nf.conv2d` on shapes unlike ResNet's."""

from typing import Any

import numpy as np

from benchmarks.breadth.case import Case, Tool
from benchmarks.breadth.whole import uniform
from benchmarks.conv2d import TOOLS


def _case(name: str, inputs: int, outputs: int, taps: int, sides: tuple[int, int]) -> Case:
    def tool(make_call: Any) -> Tool:
        w = uniform(taps, taps, inputs, outputs).astype(np.float32)
        return lambda n: make_call(uniform(1, n, n, inputs).astype(np.float32), w, 1, taps // 2)

    return Case("conv2d", name, sides, {k: tool(call) for k, call in TOOLS.items()}, 1e-4)


CASES = [
    _case("grey_blur", 1, 1, 7, (28, 1500)),
    _case("filter_bank", 1, 6, 5, (28, 700)),
    _case("to_colour", 32, 3, 3, (16, 400)),
    _case("odd_channels", 20, 50, 5, (12, 150)),
]
