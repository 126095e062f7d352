"""Convolution and pooling, written as loops over windows."""

import numpy as np


def conv_layer(images, filters, bias):
    """A convolution with ReLU, one output position at a time. Images are NHWC, filters HWIO."""
    batch, height, width, _ = images.shape
    size, _, _, depth = filters.shape
    out = np.empty((batch, height - size + 1, width - size + 1, depth), dtype=images.dtype)
    for y in range(out.shape[1]):
        for x in range(out.shape[2]):
            window = images[:, y : y + size, x : x + size, :]
            out[:, y, x, :] = (window[..., None] * filters).sum(axis=(1, 2, 3))
    return np.maximum(out + bias, 0)


def max_pool(images, size=3, stride=2):
    """The largest value of each channel in each window of NHWC images."""
    batch, height, width, channels = images.shape
    rows, cols = (height - size) // stride + 1, (width - size) // stride + 1
    out = np.empty((batch, rows, cols, channels), dtype=images.dtype)
    for y in range(rows):
        for x in range(cols):
            top, left = y * stride, x * stride
            out[:, y, x] = images[:, top : top + size, left : left + size].max(axis=(1, 2))
    return out


def point_spread(image, kernel):
    """Correlate an image with a small kernel by adding up shifted copies."""
    rows, cols = image.shape[0] - kernel.shape[0] + 1, image.shape[1] - kernel.shape[1] + 1
    out = np.zeros((rows, cols))
    for dy in range(kernel.shape[0]):
        for dx in range(kernel.shape[1]):
            out += kernel[dy, dx] * image[dy : dy + rows, dx : dx + cols]
    return out


def match_template(image, template):
    """The squared difference between a template and the image under it, at every position."""
    height, width = template.shape
    error = np.empty((image.shape[0] - height + 1, image.shape[1] - width + 1))
    for y in range(error.shape[0]):
        for x in range(error.shape[1]):
            error[y, x] = np.sum((image[y : y + height, x : x + width] - template) ** 2)
    return error, error.argmin()


def conv_layer_args(scale=1.0):
    rng = np.random.default_rng(1201)
    batch, side = max(2, int(8 * scale**0.3)), 2 + int(42 * scale**0.35)
    shapes = ((batch, side, side, 16), (3, 3, 16, 32), 32)
    return tuple(rng.standard_normal(shape, dtype=np.float32) for shape in shapes)


def max_pool_args(scale=1.0):
    batch, side = max(2, int(16 * scale**0.3)), int(170 * scale**0.35)
    return (np.random.default_rng(1202).standard_normal((batch, side, side, 32), np.float32),)


def point_spread_args(scale=1.0):
    rng = np.random.default_rng(1203)
    n = int(1100 * scale**0.5)
    return rng.random((n, n + n // 4)), rng.random((7, 7))


def match_template_args(scale=1.0):
    rng = np.random.default_rng(1204)
    n = 11 + int(170 * scale**0.5)
    image = rng.random((n, n))
    return image, image[3:15, 2:14] + rng.normal(0, 0.05, (12, 12))


WORKLOADS = [
    (conv_layer, conv_layer_args, 1e-5),
    (max_pool, max_pool_args, 0.0),
    (point_spread, point_spread_args, 1e-12),
    (match_template, match_template_args, 1e-12),
]
