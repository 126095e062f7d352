"""Collects whole functions, each with a maker of its arguments, and tests them against NumPy."""

import numpy as np
import pytest

from tests.support.compare import assert_same, compiled

TEST_SIZE = 8


class Cases:
    """A decorator that registers functions, and the test that runs all of them."""

    def __init__(self):
        self.makers = {}

    def __call__(self, make):
        """`make(rng, n)` gives the arguments for a problem of size `n`."""

        def register(fn):
            self.makers[fn] = make
            return fn

        return register

    def arguments(self, fn, size):
        return self.makers[fn](np.random.default_rng(0), size)

    def test(self):
        @pytest.mark.parametrize("fn", list(self.makers), ids=lambda fn: fn.__name__)
        def test_compiles_whole_and_matches_numpy(fn):
            twin = compiled(fn)
            args = self.arguments(fn, TEST_SIZE)
            single = any(getattr(a, "dtype", None) == np.float32 for a in args)
            error = assert_same(fn, *args, rtol=1e-4 if single else 1e-9, wrap=lambda _: twin)
            assert error is None, f"the case itself raises {error!r}"
            restarts = twin.restarts if hasattr(twin, "restarts") else twin.stats().fallback_calls
            assert not restarts, "the call was handed to the Python function"

        return test_compiles_whole_and_matches_numpy
