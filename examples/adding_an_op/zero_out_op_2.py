"""ZeroOut for every real dtype, with its gradient."""

from pathlib import Path
from typing import Any

import numfuse as nf

zero_out = nf.load_op_library(Path(__file__).with_name("zero_out_op_kernel_2.so")).zero_out


@nf.register_gradient(zero_out)
def _zero_out_gradient(cotangent: Any, zeroed: Any, to_zero: Any) -> Any:
    """Only the first element reaches the output, so only its cotangent comes back."""
    return zero_out(cotangent)
