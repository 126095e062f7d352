"""NumPy's meaning, written on HLO. Importing this package fills `registry`."""

from numfuse.ops import (  # noqa: F401
    conversion,
    convolution,
    creation,
    grids,
    joining,
    library,
    numeric,
    operators,
    padding,
    products,
    putting,
    queries,
    reductions,
    reshaping,
    scans,
    selection,
    statistics,
    subscripts,
    ufuncs,
    views,
)
