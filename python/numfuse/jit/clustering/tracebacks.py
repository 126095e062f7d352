"""Makes the traceback of an error in a cluster look as if the driver had run the line itself."""

from __future__ import annotations

import sys
from types import TracebackType

GLUE = "<cluster>"  # The qualified name of the code between a driver and a cluster.


def repair() -> None:
    """Mends the exception that a driver is handling."""
    error = sys.exception()
    if error is not None:
        error.__traceback__ = mended(error.__traceback__)


def mended(driver: TracebackType | None) -> TracebackType | None:
    """Drops the frames up to the one that stands for the driver, and takes that one's line."""
    if driver is None or driver.tb_next is None or not _is_ours(driver.tb_next):
        return driver
    entry, line = driver.tb_next, driver.tb_lineno
    while _is_ours(entry):
        line = entry.tb_lineno if entry.tb_frame.f_code.co_qualname == GLUE else line
        if entry.tb_next is None:
            return _at_line(None, driver, line)
        entry = entry.tb_next
    own, other = driver.tb_frame.f_code, entry.tb_frame.f_code
    if (own.co_filename, own.co_name) != (other.co_filename, other.co_name):
        return driver
    return _at_line(entry.tb_next, driver, entry.tb_lineno)


def _at_line(rest: TracebackType | None, driver: TracebackType, line: int) -> TracebackType:
    """The instruction must exist, or IPython looks for it for ever, and must name no other line."""
    lines = [position[0] for position in driver.tb_frame.f_code.co_positions()]
    found = (2 * lines.index(each) for each in (None, line) if each in lines)
    return TracebackType(rest, driver.tb_frame, next(found, driver.tb_lasti), line)


def _is_ours(entry: TracebackType) -> bool:
    frame = entry.tb_frame
    module = str(frame.f_globals.get("__name__"))
    return frame.f_code.co_qualname == GLUE or module.startswith("numfuse.jit.clustering.")
