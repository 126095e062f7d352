"""Finds the parts of the CUDA toolkit that are needed at run time."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from numfuse import flags

LIBDEVICE_PREFIX = "__nv_"
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def folders() -> list[Path]:
    """The toolkits to look in, in order. Some may not exist."""
    named = [flags.xla_gpu_cuda_data_dir, os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    packaged = (Path(entry, "nvidia", part) for entry in sys.path for part in ("cu13", "cudnn"))
    nvcc = shutil.which("nvcc")
    installed = [Path(nvcc).resolve().parents[1]] if nvcc else []
    return [*map(Path, filter(None, named)), *packaged, *installed, Path("/usr/local/cuda")]


def libdevice() -> Path | None:
    """If the flag names a toolkit, no other will do."""
    candidates = folders()[: 1 if flags.xla_gpu_cuda_data_dir else None]
    return next((path for folder in candidates if (path := folder / _LIBDEVICE).is_file()), None)


def library_folders() -> list[Path]:
    found = (folder / name for folder in folders() for name in ("lib", "lib64"))
    return [folder for folder in dict.fromkeys(found) if folder.is_dir()]
