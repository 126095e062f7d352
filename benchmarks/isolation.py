"""Runs a measurement in a process of its own, so that no tool's threads or caches touch another."""

import os
import subprocess
import sys
import tempfile
from typing import Any

# These hold OpenBLAS to a slower kernel, which would flatter everything that is compared with it.
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# NumPy's BLAS keeps its threads spinning for about this long after a call.
BLAS_SPIN_S = 0.15


def run_python(
    *arguments: str, cache: str = "", **options: Any
) -> subprocess.CompletedProcess[str]:
    """`subprocess.run` of this Python, with OpenBLAS left alone and by default an empty cache."""
    env = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    # An installed package has its bytecode; a checkout must be allowed to write it.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    with tempfile.TemporaryDirectory() as empty:
        env["NUMFUSE_CACHE_DIR"] = cache or empty
        return subprocess.run([sys.executable, *arguments], env=env, text=True, **options)
