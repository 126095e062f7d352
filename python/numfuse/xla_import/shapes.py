"""XLA's element types and shapes."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numfuse.hlo.ir import DType
from numfuse.xla_import.errors import Invalid, require

# Half of what numfuse's HLO allows, since a window doubles the axes, less a few for grouping.
MAX_RANK = 30


@dataclass(frozen=True, eq=False)
class ElementType:
    name: str
    kind: str  # As in NumPy: b, i, u, f or c.
    bits: int
    # What holds it in numfuse's HLO: a small integer's value, or an unusual float's bits.
    carrier: DType
    foreign: str = ""  # Its name in ml_dtypes, if NumPy lacks it.

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def dtype(self) -> DType:
        """That of the user's arrays."""
        if not self.foreign:
            return self.carrier
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.foreign))

    @functools.cached_property
    def finfo(self) -> Any:
        if not self.foreign:
            return np.finfo(self.carrier)
        import ml_dtypes

        return ml_dtypes.finfo(self.dtype)

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest value of an integer type."""
        bits = self.bits - (self.kind == "i")
        return -(2**bits) * (self.kind == "i"), 2**bits - 1

    @functools.cached_property
    def is_narrow(self) -> bool:
        """Whether arithmetic happens in another type, and is then rounded or wrapped."""
        return bool(self.foreign) or self.carrier == np.float16

    @property
    def working(self) -> DType:
        """The dtype of its arithmetic."""
        return F32.carrier if self.is_narrow and self.kind == "f" else self.carrier

    @property
    def part(self) -> ElementType:
        """The type of the real part."""
        return TYPES[f"f{self.bits // 2}"] if self.kind == "c" else self

    def to_carrier(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        return array.view(self.carrier) if self.kind == "f" else np.asarray(array, self.carrier)

    def from_carrier(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        return array.view(self.dtype) if self.kind == "f" else np.asarray(array, self.dtype)


def _types() -> Iterator[ElementType]:
    yield ElementType("pred", "b", 1, np.dtype(bool))
    for letter, kind, prefix in ("s", "i", ""), ("u", "u", "u"):
        for bits in 2, 4, 8, 16, 32, 64:
            carrier = np.dtype(f"{kind}{max(bits // 8, 1)}")
            foreign = f"{prefix}int{bits}" if bits < 8 else ""
            yield ElementType(f"{letter}{bits}", kind, bits, carrier, foreign)
    for kind, bits in ("f", 16), ("f", 32), ("f", 64), ("c", 64), ("c", 128):
        yield ElementType(f"{kind}{bits}", kind, bits, np.dtype(f"{kind}{bits // 8}"))
    yield ElementType("bf16", "f", 16, np.dtype(np.uint16), "bfloat16")
    for form in "e5m2 e4m3 e4m3fn e4m3b11fnuz e5m2fnuz e4m3fnuz e3m4 e8m0fnu".split():
        yield ElementType(f"f8{form}", "f", 8, np.dtype(np.uint8), f"float8_{form}")
    yield ElementType("f4e2m1fn", "f", 4, np.dtype(np.uint8), "float4_e2m1fn")


TYPES = {each.name: each for each in _types()}
PRED, S32, S64, U32, U64 = (TYPES[name] for name in ("pred", "s32", "s64", "u32", "u64"))
BF16, F32, F64 = (TYPES[name] for name in ("bf16", "f32", "f64"))


class Layout(NamedTuple):
    minor_to_major: tuple[int, ...]
    is_tiled: bool = False


@dataclass(frozen=True)
class ArrayShape:
    type: ElementType
    dims: tuple[int, ...] = ()
    layout: Layout | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"{self.type}[{','.join(map(str, self.dims))}]"


# An array, or a tuple of shapes. A token holds nothing, and so is the empty tuple.
Shape: TypeAlias = "ArrayShape | tuple[Shape, ...]"


def leaves(tree: Any) -> list[Any]:
    """What nested plain tuples hold, in order."""
    if type(tree) is not tuple:
        return [tree]
    return [leaf for branch in tree for leaf in leaves(branch)]


def map_leaves(f: Callable[[Any], Any], tree: Any) -> Any:
    return tuple([map_leaves(f, branch) for branch in tree]) if type(tree) is tuple else f(tree)


def rebuilt(tree: Any, items: Iterable[Any]) -> Any:
    """The same nesting, around other leaves."""
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), tree)


def shape_text(shape: Shape) -> str:
    if isinstance(shape, ArrayShape):
        return str(shape)
    text = ", ".join(map(shape_text, shape))
    return f"({text})" if len(text) < 200 else f"({text[:200]}...)"


@functools.cache
def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_fits(dtype: DType, dims: Sequence[int]) -> None:
    """Refuses an array that could not be stored, or whose strides could not be, were it empty."""
    require(len(dims) <= MAX_RANK, f"an array has {len(dims)} axes; the limit is {MAX_RANK}")
    if (size := math.prod(filter(None, dims)) * dtype.itemsize) > _memory_bytes():
        require_memory(size, f"an array with the sizes {list(dims)}")


def require_memory(size: int, purpose: str) -> None:
    if size > _memory_bytes():
        raise Invalid(
            f"{purpose} needs at least {min(size, 2**900) / 2**30:.3g} GiB, "
            f"which is larger than this machine's {_memory_bytes() / 2**30:.3g} GiB of memory"
        )
