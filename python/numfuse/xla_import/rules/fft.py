"""`fft`, by NumPy's own loops."""

from __future__ import annotations

from numfuse.hlo.index_maps import inverse
from numfuse.hlo.ir import Value
from numfuse.xla_import import routines
from numfuse.xla_import.arrays import dims_of, others
from numfuse.xla_import.errors import require
from numfuse.xla_import.shapes import TYPES, ElementType
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_kind, rule


def _along(t: Translator, x: Value, name: str, axis: int, points: int, kind: ElementType) -> Value:
    order = [*others(len(x.shape), [axis]), axis]
    source = t.in_memory(t.transpose(x, order))
    batch = dims_of(source)[:-1]
    out = t.new_array(kind.carrier, (*batch, points // 2 + 1 if name == "rfft" else points))
    factor = t.copy_of(t.constant(1 / points if name[0] == "i" else 1, kind.part.carrier))
    refs = [source, t.view(factor, (), batch), out]
    loop = name + ("_n_odd" if points % 2 else "_n_even") * (name == "rfft")
    t.call(routines.fft(loop, refs), refs, [2])
    return t.transpose(t.load(out), inverse(order))


@rule("fft", "fft_type fft_length")
def fft(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    name, lengths = i.choice("fft_type", "FFT IFFT RFFT IRFFT").lower(), i.integers("fft_length")
    require_kind(x.type, "f" if name == "rfft" else "c")
    require(not x.type.is_narrow, f"there is no Fourier transform of {x.type}")
    spectrum = TYPES[f"c{2 * x.type.part.bits}"]
    if not 1 <= len(lengths) <= min(x.rank, 3) or min(lengths) < 0:
        raise i.bad("fft_length", f"one to three sizes, for the last axes of {x}")
    halved = (*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1)
    first = x.rank - len(lengths)
    if x.dims[first:] != (halved if name == "irfft" else lengths):
        raise i.bad("fft_length", f"lengths that fit the last axes of {x}")
    kind = spectrum.part if name == "irfft" else spectrum
    dims = (*x.dims[:first], *(halved if name == "rfft" else lengths))
    if 0 in dims:
        return Tensor(kind, t.full(0, kind.carrier, dims))
    steps = [(name.replace("r", ""), first + k, n, spectrum) for k, n in enumerate(lengths)]
    steps[-1] = name, x.rank - 1, lengths[-1], kind
    y = x.value
    for step in steps if name == "irfft" else reversed(steps):
        y = _along(t, y, *step)
    return Tensor(kind, y)
