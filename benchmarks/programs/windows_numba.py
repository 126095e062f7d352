"""Numba ports of the window programs. The vector loop runs across outputs, not within a window."""

import numpy as np
from numba import prange

from benchmarks.programs.numba_support import add_scaled, parallel, serial


@serial
def conv_layer(images, filters, bias):
    # The windows of each image become the rows of a matrix, for one product in BLAS.
    batch, height, width, channels = images.shape
    size, _, _, depth = filters.shape
    rows, cols, run = height - size + 1, width - size + 1, size * channels
    lines, weights = images.reshape(batch, height, -1), filters.reshape(-1, depth)
    windows = np.empty((rows * cols, size * run), images.dtype)
    out = np.empty((batch, rows * cols, depth), images.dtype)
    for n in range(batch):
        for y in range(rows):
            for x in range(cols):
                for dy in range(size):
                    source = lines[n, y + dy, x * channels :]
                    target = windows[y * cols + x, dy * run :]
                    for i in range(run):
                        target[i] = source[i]
        np.dot(windows, weights, out[n])
        for position in range(rows * cols):
            for d in range(depth):
                out[n, position, d] = max(out[n, position, d] + bias[d], np.float32(0))
    return out.reshape(batch, rows, cols, depth)


@serial
def largest_of_shifts(values, shift, count, out):
    """out[i] = max(values[i + k * shift] for k in range(count)), three terms per pass."""
    for k in range(0, max(count - 1, 1), 2):
        a = out if k else values
        b, c = values[min(k + 1, count - 1) * shift :], values[min(k + 2, count - 1) * shift :]
        for i in range(len(out)):
            out[i] = max(a[i], b[i], c[i])


@serial
def pool_row(lines, out, stride):
    """Pools at every column, in long vector loops, and then keeps those that the stride visits."""
    size, width, channels = lines.shape
    down = np.empty(width * channels, out.dtype)
    across = np.empty((width - size + 1) * channels, out.dtype)
    largest_of_shifts(lines.reshape(-1), len(down), size, down)
    largest_of_shifts(down, channels, size, across)
    for x in range(len(out)):
        window = across[x * stride * channels :]
        for c in range(channels):
            out[x, c] = window[c]


@parallel
def max_pool(images, size=3, stride=2):
    batch, height, width, channels = images.shape
    rows, cols = (height - size) // stride + 1, (width - size) // stride + 1
    out = np.empty((batch, rows, cols, channels), images.dtype)
    for task in prange(batch * rows):
        n, y = divmod(np.int64(task), rows)
        pool_row(images[n, y * stride : y * stride + size], out[n, y], stride)
    return out


@serial
def correlate_row(out, line, taps):
    """Four taps per pass, so that `out` is loaded and stored less often."""
    whole = len(taps) // 4 * 4
    for dx in range(0, whole, 4):
        a, b, c, d, src = taps[dx], taps[dx + 1], taps[dx + 2], taps[dx + 3], line[dx:]
        for x in range(len(out)):
            out[x] += a * src[x] + b * src[x + 1] + c * src[x + 2] + d * src[x + 3]
    for dx in range(whole, len(taps)):
        add_scaled(out, taps[dx], line[dx:])


@parallel
def point_spread(image, kernel):
    out = np.empty((image.shape[0] - kernel.shape[0] + 1, image.shape[1] - kernel.shape[1] + 1))
    for row in prange(len(out)):
        y = np.int64(row)
        out[y] = 0.0
        for dy in range(len(kernel)):
            correlate_row(out[y], image[y + dy], kernel[dy])
    return out


@serial
def match_row(lines, template, out):
    out[:] = 0.0
    for dy in range(template.shape[0]):
        for dx in range(template.shape[1]):
            line, wanted = lines[dy, dx:], template[dy, dx]
            for x in range(len(out)):
                out[x] += (line[x] - wanted) ** 2


@parallel
def template_errors(image, template):
    height, width = template.shape
    error = np.empty((image.shape[0] - height + 1, image.shape[1] - width + 1))
    for y in prange(len(error)):
        match_row(image[y:], template, error[y])
    return error


def match_template(image, template):
    error = template_errors(image, template)
    return error, error.argmin()
