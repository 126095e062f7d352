"""JAX programs whose HLO `benchmarks.hlo` runs: two training steps."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _normal(rng, *shape):
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)


def _cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def _normalize(x, scale, shift, axes):
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(axes, keepdims=True) + 1e-5) * scale + shift


def _scale_and_shift(width):
    return np.ones(width, np.float32), np.zeros(width, np.float32)


def _transformer_loss(params, tokens, heads=4):
    x = params["embedding"][tokens[:, :-1]] + params["position"]
    batch, length, width = x.shape
    for layer in params["layers"]:
        qkv = _normalize(x, *layer["norm1"], -1) @ layer["qkv"]
        q, k, v = (part.reshape(batch, length, heads, -1) for part in jnp.split(qkv, 3, -1))
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
        weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e30))
        x += jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ layer["out"]
        x += jax.nn.gelu(_normalize(x, *layer["norm2"], -1) @ layer["up"]) @ layer["down"]
    return _cross_entropy(x @ params["embedding"].T, tokens[:, 1:])


def _momentum_step(loss, params, velocity, *batch):
    value, gradient = jax.value_and_grad(loss)(params, *batch)
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradient)
    return value, jax.tree.map(lambda p, v: p - 0.01 * v, params, velocity), velocity


@jax.jit
def transformer_step(params, velocity, tokens):
    return _momentum_step(_transformer_loss, params, velocity, tokens)


def transformer_arguments(layers=2, width=128, length=64, batch=16, vocabulary=1000):
    rng = np.random.default_rng(0)
    params = {
        "embedding": _normal(rng, vocabulary, width),
        "position": _normal(rng, length, width),
        "layers": [
            {
                "norm1": _scale_and_shift(width),
                "norm2": _scale_and_shift(width),
                "qkv": _normal(rng, width, 3 * width),
                "out": _normal(rng, width, width),
                "up": _normal(rng, width, 4 * width),
                "down": _normal(rng, 4 * width, width),
            }
            for _ in range(layers)
        ],
    }
    tokens = rng.integers(vocabulary, size=(batch, length + 1), dtype=np.int32)
    return params, jax.tree.map(np.zeros_like, params), tokens


def _convolve(x, unit, stride=1):
    filters, scale, shift = unit
    layouts = "NHWC", "HWIO", "NHWC"
    y = lax.conv_general_dilated(x, filters, (stride, stride), "SAME", dimension_numbers=layouts)
    return _normalize(y, scale, shift, (0, 1, 2))


def _resnet_loss(params, images, labels):
    x = jax.nn.relu(_convolve(images, params["stem"]))
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for first, second, *shortcut in params["blocks"]:
        y = _convolve(jax.nn.relu(_convolve(x, first, 2 if shortcut else 1)), second)
        x = jax.nn.relu(y + (_convolve(x, shortcut[0], 2) if shortcut else x))
    return _cross_entropy(x.mean((1, 2)) @ params["head"], labels)


@jax.jit
def resnet_step(params, velocity, images, labels):
    return _momentum_step(_resnet_loss, params, velocity, images, labels)


def resnet_arguments(widths=(16, 32, 64), batch=32, size=32):
    rng = np.random.default_rng(0)

    def unit(taps, before, after):
        return _normal(rng, taps, taps, before, after), *_scale_and_shift(after)

    blocks = [
        [
            unit(3, before, after),
            unit(3, after, after),
            *[unit(1, before, after)] * (before < after),
        ]
        for before, after in zip((widths[0], *widths), widths, strict=False)
    ]
    params = {"stem": unit(3, 3, widths[0]), "blocks": blocks, "head": _normal(rng, widths[-1], 10)}
    images = rng.standard_normal((batch, size, size, 3), np.float32)
    labels = rng.integers(10, size=batch, dtype=np.int32)
    return params, jax.tree.map(np.zeros_like, params), images, labels


PROGRAMS = [(transformer_step, transformer_arguments), (resnet_step, resnet_arguments)]
