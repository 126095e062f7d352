import numpy as np
import pytest

from numfuse.hlo import algebra, index_maps
from numfuse.hlo.algebra import Symbol

SHAPES = [(24,), (2, 12), (4, 6), (2, 3, 4), (6, 1, 4), (1, 2, 2, 6), (4, 3, 2, 1), (2, 2, 3, 2)]


@pytest.mark.parametrize("old", SHAPES)
def test_reshaping_keeps_the_order_of_the_elements(old):
    for new in SHAPES:
        index_map = index_maps.reshaping(old, new)
        assert [algebra.apply_map(index_map, at) for at in np.ndindex(new)] == [*np.ndindex(old)]


def test_reshaping_divides_only_within_the_runs_of_axes_that_merge():
    n = Symbol(None, 2, 99).expr
    first, second, third = algebra.dims(new := (n, 4, 15))
    assert index_maps.reshaping((4 * n, 3, 5), new) == (4 * first + second, third // 5, third % 5)
