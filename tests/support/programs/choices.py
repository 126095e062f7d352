"""The source of a generator's decisions: Hypothesis in tests, a seed in bulk runs."""

import random


class Choices:
    """`below(n)` gives a number under n. Zero stands for the simplest choice."""

    def __init__(self, below):
        self.below = below

    @classmethod
    def seeded(cls, seed):
        return cls(random.Random(seed).randrange)

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def pick(self, items):
        return items[self.below(len(items))]

    def weighted(self, weights):
        """One key of a dict, in proportion to its whole-number value."""
        return self.pick([item for item, weight in weights.items() for _ in range(weight)])
