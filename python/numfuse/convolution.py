"""`conv2d`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numfuse import _native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_SHORTCUTS = _native.Shortcuts()


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "VALID",
    dilation: int | Sequence[int] = 1,
    input_dilation: int | Sequence[int] = 1,
) -> NDArray[Any]:
    """Slides filters over a batch of images, without flipping them, as neural networks do.

    Args:
        x: Images, shaped (batch, height, width, input channels).
        w: Filters, shaped (height, width, input channels, output channels).
        strides: The step between windows: one number, or one for each spatial axis.
        padding: "VALID" for none; "SAME" for an output whose size is the input's divided by the
            stride, rounded up; a number of zeros for all four sides; or for each spatial axis, a
            number or a pair (before, after). A negative number crops.
        dilation: The step between the elements of a filter.
        input_dilation: Spreads the pixels this far apart, with zeros between, before padding.

    Returns:
        A new array shaped (batch, height, width, output channels). Its dtype is that of `x * w`,
        which must be float16, float32 or float64.
    """
    args = x, w, strides, padding, dilation, input_dilation
    result: NDArray[Any] = _SHORTCUTS.call(args, None)
    if result is not NotImplemented:
        return result
    from numfuse.ops import convolution  # This takes longer than importing numfuse.

    return convolution.run(args, _SHORTCUTS)
