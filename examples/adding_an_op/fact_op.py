"""An op with no inputs, which gives a string."""

from pathlib import Path

import numfuse as nf

fact = nf.load_op_library(Path(__file__).with_name("fact_op_kernel.so")).fact
