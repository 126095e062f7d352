"""Turns a random program into a test of the GPU's schedule."""

import dataclasses
import random

from tests.support.tuning import GPU_TUNINGS


def on_gpu(case, seed):
    chance = random.Random(seed)
    chosen = (name for name, (share, _) in GPU_TUNINGS.items() if chance.randrange(100) < share)
    return dataclasses.replace(case, device="cuda", tunings=(*case.tunings, *chosen))
