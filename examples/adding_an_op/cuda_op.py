"""AddOne for int32, with a kernel for the GPU under --config=cuda."""

from pathlib import Path

import numfuse as nf

add_one = nf.load_op_library(Path(__file__).with_name("cuda_op_kernel.so")).add_one
