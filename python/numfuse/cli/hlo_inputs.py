"""The arguments of `numfuse run-hlo`: random ones, or those of a file."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.jit.hlo_function import HloFunction
from numfuse.xla_import.shapes import ArrayShape, ElementType, leaves, map_leaves, rebuilt

Array = np.ndarray[Any, Any]
_RANDOM_INTEGERS = 100  # Random integers are at most this large, so that they make usable indices.


def random(function: HloFunction, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    return map_leaves(lambda shape: _random(rng, shape), function.parameter_shapes)


def _random(rng: np.random.Generator, shape: ArrayShape) -> Array:
    kind = shape.type
    if kind.kind in "biu":
        highest = min(kind.limits[1], _RANDOM_INTEGERS)
        whole = rng.integers(0, highest, shape.dims, kind.carrier, endpoint=True)
        return np.asarray(whole, kind.dtype)
    parts = rng.random(math.prod(shape.dims) * (1 + (kind.kind == "c")), kind.part.working)
    parts *= 2
    parts -= 1
    return np.asarray(parts.view(kind.working).reshape(shape.dims), kind.dtype)


def read(function: HloFunction, path: str) -> Any:
    """The file has one array for each leaf of the parameters."""
    shapes = leaves(function.parameter_shapes)
    try:
        with open(path, "rb") as file:
            loaded = np.load(file)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise ValueError(f"{path} is damaged, or is no .npz or .npy file of numbers") from None
    if len(arrays) != len(shapes):
        raise ValueError(f"{path} has {len(arrays)} arrays, but the module takes {len(shapes)}")
    pairs = zip(_in_order(function, list(arrays)), shapes, strict=True)
    return rebuilt(function.parameter_shapes, (_as_saved(arrays[k], s.type) for k, s in pairs))


def _in_order(function: HloFunction, keys: Sequence[str]) -> list[str]:
    """A key that names a leaf goes to it. The others fill the gaps."""
    parameters = zip(function.parameter_names, function.parameter_shapes, strict=True)
    names = [name for name, shape in parameters for _ in leaves(shape)]
    # XLA adds a number to the name that the user chose.
    stems = [name.rpartition(".")[0] for name in names]
    placed, rest = dict[int, str](), dict.fromkeys(keys)
    for spellings in names, stems, [f"arr_{k}" for k in range(len(names))]:
        for k, key in enumerate(spellings):
            if key in rest and k not in placed:
                placed[k] = key
                del rest[key]
    unplaced = iter(rest)
    return [placed[k] if k in placed else next(unplaced) for k in range(len(names))]


def _as_saved(array: Any, kind: ElementType) -> Array:
    """NumPy's files keep the dtypes of ml_dtypes as plain bytes."""
    saved = np.asarray(array)
    is_raw = kind.foreign and saved.dtype == np.dtype(f"V{kind.dtype.itemsize}")
    return saved.view(kind.dtype) if is_raw else saved
