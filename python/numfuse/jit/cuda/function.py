"""The object that `jit(f, device="cuda")` returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from numfuse.backends.cuda import runtime
from numfuse.jit.cuda import lending
from numfuse.jit.faults import reaching_caller
from numfuse.jit.function import JittedFunction
from numfuse.jit.guards import Call

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


def _with_stand_ins(method: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if not (arrays := lending.gpu_arrays((args, kwargs))):
        return method(*args, **kwargs)
    loan = lending.Loan((args, kwargs), arrays)
    try:
        with loan.active():
            result = method(*loan.call[0], **loan.call[1])
    except BaseException:
        loan.returned(None)
        raise
    return loan.returned(result)


class CudaFunction(JittedFunction[P, R]):
    __slots__ = ()
    device = "cuda"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = _with_stand_ins(super().__call__, args, kwargs)
        return result

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        return _with_stand_ins(super().explain, args, kwargs)

    def compiler_ir(self, /, *args: Any, stage: str = "hlo", **kwargs: Any) -> str:
        text: str = _with_stand_ins(super().compiler_ir, args, {**kwargs, "stage": stage})
        return text

    def on_host(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            lending.move_to_host()
            return function(*args, **kwargs)

        return call

    def _specialize(self, call: Call) -> object:
        with reaching_caller():
            runtime.stream(lending.ordinal())
        return super()._specialize(call)
