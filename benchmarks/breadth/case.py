"""One job that numfuse and its peers each do."""

import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Call = Callable[[], Any]
Tool = Callable[[int], Call]  # Makes the inputs of a size, and gives the call to time.
Maker = Callable[[int], tuple[Any, ...]]


@dataclass(frozen=True)
class Case:
    entry: str
    name: str
    sizes: tuple[int, int]
    tools: Mapping[str, Tool]  # By the name of the package that each needs.
    rtol: float | None = 1e-9  # None if the tools' results are not comparable.


def calling(wrap: Callable[[], Callable[..., Any]], make: Maker) -> Tool:
    """Calls what `wrap` gives with the arguments that `make` gives."""

    def tool(size: int) -> Call:
        function, arguments = wrap(), make(size)
        return lambda: function(*arguments)

    return tool


def on_jax(function: Any) -> Any:
    """The function with `jax.numpy` for NumPy."""
    import jax

    names = {**function.__globals__, "np": jax.numpy}
    return types.FunctionType(function.__code__, names, function.__name__, function.__defaults__)


def calling_jax(wrap: Callable[[Any], Any], make: Maker) -> Tool:
    """Compiles `wrap(jax)`. The arguments are on the device beforehand."""

    def tool(size: int) -> Call:
        import jax

        jax.config.update("jax_enable_x64", True)
        function, arguments = jax.jit(wrap(jax)), jax.device_put(make(size))
        return lambda: jax.block_until_ready(function(*arguments))

    return tool


def torch_compiled(function: Any) -> Any:
    import torch

    return torch.compile(function, dynamic=False)
