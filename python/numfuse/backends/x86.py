"""Comparisons of floats in x86's own instructions, where LLVM's choice would be slow."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numfuse.backends.llvm_builder import Value

# The numbers for quiet comparisons; 16 less is the form that signals, which is all that SSE has.
_PREDICATES = {"oeq": 0, "uno": 3, "une": 4, "ord": 7, "olt": 17, "ole": 18}
# By the bits in a register and in an element.
_COMPARISONS = {
    (128, 32): "sse.cmp.ps",
    (128, 64): "sse2.cmp.pd",
    (256, 32): "avx.cmp.ps.256",
    (256, 64): "avx.cmp.pd.256",
}


def select_by_comparison(predicate: str, x: Value, y: Value, yes: Value, no: Value) -> Value:
    """`yes if x <predicate> y else no`, for floats of one type.

    For scalars LLVM would branch, and a branch on data is hard to predict.
    """
    f = x.function
    is_scalar = all(v.type.lanes == 1 for v in (x, y, yes, no))
    if not is_scalar or f.module.target.isa not in ("AVX2", "AVX512"):
        return x.compare(predicate, "", y).select(yes, no)
    if predicate == "ogt":
        predicate, x, y = "olt", y, x
    kind, letter = x.type._replace(lanes=128 // x.type.bits), "s" if x.type.bits == 32 else "d"
    x, y, yes, no = (
        f.emit(kind, f"insertelement {kind} poison, {v}, i64 0") for v in (x, y, yes, no)
    )
    name = f"llvm.x86.{'sse' if letter == 's' else 'sse2'}.cmp.s{letter}"
    mask = f.call(name, kind, x, y, f"i8 {_PREDICATES[predicate]}")
    return f.call(f"llvm.x86.sse41.blendvp{letter}", kind, no, yes, mask).lane(0)


def compare_by_register(predicate: str, x: Value, y: Value) -> Value:
    """A quiet comparison in x86's own instructions.

    LLVM would pack the results of several registers into bytes, only to unpack them again; and
    for SSE, which has no quiet `<`, it would compare lane by lane.
    """
    f, integer = x.function, f"i{x.type.bits}"
    width = f.module.target.vector_bits
    name = "llvm.x86." + _COMPARISONS[width, x.type.bits]

    def compare(code: int, a: Value, b: Value) -> Value:
        return f.call(name, a.type, a, b, f"i8 {code}").cast("bitcast", integer)

    if predicate in ("ogt", "oge"):
        predicate, x, y = predicate.replace("g", "l"), y, x
    code, step, masks = _PREDICATES[predicate], width // x.type.bits, []
    for start in range(0, x.type.lanes, step):
        a, b = (v.shuffle(range(start, start + step)) for v in (x, y))
        if code < 16 or width > 128:
            masks.append(compare(code, a, b))
        else:
            ordered = compare(_PREDICATES["ord"], a, b)
            a, b = (
                (v.cast("bitcast", integer) & ordered).cast("bitcast", x.type.element)
                for v in (a, b)
            )
            masks.append(compare(code - 16, a, b) & ordered)
    return masks[0].followed_by(*masks[1:]) < 0
