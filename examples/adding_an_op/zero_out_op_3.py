"""ZeroOut with the attr preserve_index."""

from pathlib import Path

import numfuse as nf

zero_out = nf.load_op_library(Path(__file__).with_name("zero_out_op_kernel_3.so")).zero_out
