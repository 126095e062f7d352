"""What the prelude calls in order to speak to the frontend. `library` has their meanings."""

from typing import Any


def leave_to_python(reason: str) -> None:
    """The frontend traces a call of this as a restart."""
    raise NotImplementedError


def refuse(reason: str) -> None:
    """The frontend takes a call of this, if it can be reached, for code that does not compile."""
    raise NotImplementedError


def changing_like(x: float, smooth: float) -> float:
    """The frontend traces a call of this as `x`, with the derivative of `smooth`."""
    raise NotImplementedError


def is_item(item: Any, wanted: Any) -> bool:
    """The frontend traces a call of this as `item is wanted or item == wanted`."""
    raise NotImplementedError
