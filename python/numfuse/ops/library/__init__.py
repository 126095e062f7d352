"""NumPy's library beyond the core of arrays: linear algebra, FFT, sorting, statistics, draws.

Each function is written in terms of simpler ones, or calls NumPy's own native code.
"""

from numfuse.ops.library import (  # noqa: F401
    bits,
    calculus,
    covariance,
    decompositions,
    einsum,
    fft,
    generators,
    histograms,
    missing_values,
    normal_distribution,
    norms,
    polynomials,
    quadrature,
    quantiles,
    searching,
    sets,
    signals,
    solving,
    sorting,
    special,
    special_derivatives,
    tensors,
    windows,
)
