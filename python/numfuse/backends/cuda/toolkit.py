"""Finds the parts of the CUDA toolkit that are needed at run time."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from numfuse import flags

LIBDEVICE_PREFIX = "__nv_"
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
# The folders of NVIDIA's Python packages: for CUDA 13, for either, and for CUDA 12.
_PACKAGES = ("cu13", "cudnn", "cublas", "cufft", "cuda_nvcc")


def folders() -> list[Path]:
    """The toolkits to look in, in order. Some may not exist.

    Packages come before the environment's toolkit: a process has one copy of each library, and
    PyTorch or JAX, if imported later, needs the release that was installed with it.
    """
    packaged = (Path(entry, "nvidia", part) for entry in sys.path for part in _PACKAGES)
    named = os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")
    nvcc = shutil.which("nvcc")
    installed = [Path(nvcc).resolve().parents[1]] if nvcc else []
    ordered = flags.xla_gpu_cuda_data_dir, *packaged, *named, *installed, "/usr/local/cuda"
    return [Path(folder) for folder in ordered if folder]


def libdevice() -> Path | None:
    """If the flag names a toolkit, no other will do."""
    candidates = folders()[: 1 if flags.xla_gpu_cuda_data_dir else None]
    return next((path for folder in candidates if (path := folder / _LIBDEVICE).is_file()), None)


def library_folders() -> list[Path]:
    found = (folder / name for folder in folders() for name in ("lib", "lib64"))
    return [folder for folder in dict.fromkeys(found) if folder.is_dir()]
