"""ZeroOut for int32."""

from pathlib import Path

import numfuse as nf

zero_out = nf.load_op_library(Path(__file__).with_name("zero_out_op_kernel_1.so")).zero_out
