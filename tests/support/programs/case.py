"""A generated program with its calls. All of it is text, so that it can be saved and edited."""

import dataclasses
import linecache
import math

import numpy as np

# Elements on both sides of an argument, in which a stray write shows.
_MARGIN = 8
_SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.5, np.inf, -np.inf, np.nan]


@dataclasses.dataclass(frozen=True)
class Case:
    """`source` defines the function `case`; each of `calls` evaluates to a tuple of arguments."""

    source: str
    calls: tuple[str, ...]
    family: str = ""
    isa: str = "AVX2"
    threads: int = 1
    tunings: tuple[str, ...] = ()  # Keys of `tuning.TUNINGS`.
    all_used: bool = False  # Whether every result is used, so that no warning may be dropped.
    llvm_level: int = 3
    min_cluster_size: int | None = None  # Set if parts of it do not compile.
    device: str = "cpu"

    def function(self):
        filename = f"<numfuse-fuzz-{hash(self.source):x}>"
        linecache.cache[filename] = len(self.source), None, self.source.splitlines(True), filename
        namespace = {"np": np, "math": math, "__name__": "cases"}
        exec(compile(self.source, filename, "exec"), namespace)
        return namespace["case"]

    def arguments(self, call):
        return eval(call, {"np": np, "data": data, "shifted": shifted})

    def __str__(self):
        settings = {k: v for k, v in vars(self).items() if k not in ("source", "calls")}
        calls = "".join(f"# call: {call}\n" for call in self.calls)
        return f"# {settings}\n{calls}{self.source}"

    @classmethod
    def parse(cls, text):
        settings, *lines = text.splitlines(True)
        calls = [line[len("# call: ") :].strip() for line in lines if line.startswith("# call: ")]
        return cls("".join(lines[len(calls) :]), tuple(calls), **eval(settings[1:]))


def data(seed, shape, dtype, values="small", layout="C"):
    """An array inside a larger one. `values` is a style, or n for indices into an axis of n."""
    rng, dtype, size = np.random.default_rng(seed), np.dtype(dtype), math.prod(shape)
    step = {"strided": 2, "reversed": -1}.get(layout, 1)
    padded = (*shape[:-1], shape[-1] + 3) if layout == "padded" and shape else shape
    count = max(math.prod(padded), size) * abs(step) + 2 * _MARGIN
    owner = _values(rng, count, dtype, values)
    if dtype.kind == "c":
        owner.imag = _values(rng, count, owner.real.dtype, values)
    array = owner[_MARGIN:-_MARGIN][::step].reshape(padded, order="F" if layout == "F" else "C")
    return array[..., : shape[-1]] if padded != shape else array


def shifted(array, count):
    """The same view, moved by a few elements within its owner's margins."""
    owner = array.base
    offset = array.ctypes.data - owner.ctypes.data + count * array.itemsize
    return np.ndarray(array.shape, array.dtype, owner, offset, array.strides)


def _values(rng, count, dtype, style):
    if isinstance(style, int):
        return rng.integers(-style, max(style, 1), count).astype(dtype)
    if dtype.kind == "b":
        return rng.random(count) < rng.choice([0.5, 0.5, 0.1, 0.9, 0, 1])
    # Whole numbers make most sums exact, in whatever order they are added.
    values = rng.integers(0 if dtype.kind == "u" else -4, 6, count).astype(dtype)
    if style == "rough" and dtype.kind in "fc":
        return (rng.random(count) + 0.5).astype(dtype)
    if style == "special":
        info = np.finfo(dtype) if dtype.kind in "fc" else np.iinfo(dtype)
        pool = [info.min, info.max, info.max // 2]
        pool += [*_SPECIAL, info.smallest_subnormal] if dtype.kind in "fc" else []
        # Few kinds at a time, or every operation would warn of everything.
        pool = rng.choice(np.array(pool, dtype), 3)
        return np.where(rng.random(count) < 0.15, rng.choice(pool, count), values)
    return values
