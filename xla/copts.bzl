"""Compiler options, shared by Bazel and setup.py.

setup.py runs this file as Python, so it holds plain assignments only.
"""

# For every C++ source. Without -ffp-contract=off the compiler would fuse a * b + c wherever the
# target has FMA, and scalar helpers would round differently from NumPy.
COPTS = [
    "-std=c++17",
    "-Wall",
    "-ffp-contract=off",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]

# Sources that are compiled once per instruction set, with -DXLA_ISA=<name>.
PER_ISA_SOURCES = [
    "xla/runtime/matmul_eigen_kernels.cc",
    "xla/runtime/matmul_panel_kernels.cc",
]

# Oldest first. The objects are linked in this order, after all others: the linker keeps the first
# copy of an inline function, which must be the one that runs on every processor.
X86_64_ISAS = {
    "sse4_2": ["-msse4.2"],
    "avx2": ["-mavx2", "-mfma", "-mf16c"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma", "-mf16c"],
}

OTHER_ISAS = {"generic": []}

# For the per-instruction-set sources. A matrix product may use FMA.
PER_ISA_COPTS = ["-ffp-contract=fast"]
