"""A loop at the top level: a chain of coupled pendulums."""

import sys

import numpy as np

steps, dt = int(sys.argv[1]), 1e-3
angle, speed = np.linspace(0, 1, 2000), np.zeros(2000)
for step in range(steps):
    pull = np.roll(angle, 1) + np.roll(angle, -1) - 2 * angle
    speed += dt * (4 * pull - np.sin(angle))
    angle += dt * speed
    if step % 5000 == 0:
        print((0.5 * speed**2 + 1 - np.cos(angle)).sum())
