"""XLA's meaning of each opcode. Importing this package fills `translator.RULES`."""

from numfuse.xla_import.rules import (  # noqa: F401
    control,
    conversions,
    convolution,
    custom_calls,
    elementwise,
    fft,
    indexing,
    lapack,
    linalg,
    normalization,
    products,
    random,
    rearranging,
    reductions,
    scatter,
    sorting,
    structure,
    windows,
)
