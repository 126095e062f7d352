"""How soon Ctrl-C stops each kind of long call."""

import signal
import time
from collections.abc import Iterator

import numpy as np

import numfuse as nf
from tests.support.compare import function_from

_LIMIT_SECONDS = 0.2
# Lines, parted by `|`. `x` is a square matrix, and `n` is huge.
LOOPS = {
    "scalars": "s = x[0, 0]|for _ in range(n):| s = s * 0.5 + 1|return s",
    "while": "s = x[0, 0]|while s < n:| s = s * 0.5 + 1|return s",
    "nested": "s = 0.0|for i in range(n):| for j in range(3):|  s += x[j, i % 5]|return s",
    "one reduction": "return np.sin(np.arange(n) * x[0, 0]).sum()",
    "rows on threads": "for i in range(len(x)):| for _ in range(n):|  x[i, 0] = x[i, 0] / 2 + 1",
    "stencil": "for _ in range(n):| x[1:-1] = (x[2:] + x[:-2]) / 2",
    "products": "for _ in range(n):| x[:] = x @ x / len(x)",
    "one long product": "y = np.tile(x, (10, 10))|return y @ y",
    "all pairs": "y = x.ravel()|return np.exp(-abs(y[:, None] - y)).sum(1)",
    "convolution": "y = x.ravel()|return np.convolve(y, y)",
    "sorts": "for _ in range(n):| x[:] = np.sort(np.sin(x * 9))",
    "solves": "for _ in range(n):| x[0] = np.linalg.solve(x[:, :] + np.eye(len(x)), x[1])",
    "draws": "s = 0.0|for _ in range(n):| s += g.normal()|return s",
    "masks": "m = x > 0|while m.any():| x[m] = x[m] * 0.5 + 1| m = x > 0|return x",
    "tables": "d = {}|for i in range(n):| d[i % 999] = d.get(i % 999, 0.0) + x[0, 0]|return len(d)",
    "cluster": "print(end='')|for _ in range(n):| x[0] = x[0] * 0.5 + 1",
}


def _delay(lines: str, size: int) -> float:
    """Seconds from a signal to its exception."""
    plain = function_from(["x", "n", "g"], lines.split("|"))
    f, due = nf.jit(plain, strict="print" not in lines), []

    def when_compiled(event: object) -> None:
        if type(event).__name__ == "Compile" and not due:
            due.append(time.perf_counter() + 0.1)
            signal.setitimer(signal.ITIMER_REAL, 0.1)

    generator = np.random.default_rng(0)
    try:
        with nf.add_activity_listener(when_compiled):
            f(generator.random((size, size)), 10**13, generator)
    except KeyboardInterrupt:
        return time.perf_counter() - due[0]
    raise AssertionError(f"{lines} ended by itself")


def interrupts(size: int = 600) -> Iterator[str]:
    previous, slow = signal.signal(signal.SIGALRM, signal.default_int_handler), []
    try:
        for name, lines in LOOPS.items():
            seconds = _delay(lines, size)
            slow += [name] * (seconds > _LIMIT_SECONDS)
            yield f"{name}: {1e3 * seconds:.0f} ms"
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert not slow, slow
