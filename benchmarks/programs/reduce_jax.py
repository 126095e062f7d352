"""JAX ports of the reduction programs."""

import jax
import jax.numpy as jnp

from benchmarks.programs.reduce import GRAVITY

jax.config.update("jax_enable_x64", True)


@jax.jit
def layer_norm(x, residual, gain, bias, eps=1e-5):
    x = x + residual
    centred = x - x.mean(axis=-1, keepdims=True)
    var = jnp.mean(centred**2, axis=-1, keepdims=True)
    return gain * (centred * jax.lax.rsqrt(var + eps)) + bias


@jax.jit
def cross_entropy(logits, labels, smoothing=0.1):
    # Blocks of rows stay in cache, and a masked minimum is much faster than XLA's argmax.
    n, n_classes = logits.shape
    classes = jnp.arange(n_classes, dtype=logits.dtype)

    def one_row(sample):
        row, label = sample
        peak = row.max()
        e = jnp.exp(row - peak)
        total = e.sum()
        loss = peak + jnp.log(total) - (1 - smoothing) * row[label] - smoothing * row.mean()
        hit = (classes == label.astype(row.dtype)).astype(row.dtype)
        grad = (e / total - smoothing / n_classes - (1 - smoothing) * hit) / n
        return loss, grad, jnp.where(row == peak, classes, n_classes).min().astype(jnp.int64)

    return jax.lax.map(one_row, (logits, labels), batch_size=200)


@jax.jit
def kmeans_step(points, centres):
    k, dim = centres.shape
    dist2 = sum((points[:, d, None] - centres[:, d]) ** 2 for d in range(dim))
    labels = jnp.argmin(dist2, axis=1)
    inertia = jnp.sum((points - centres[labels]) ** 2)
    counts = jnp.bincount(labels, length=k)[:, None]
    sums = jax.ops.segment_sum(points, labels, num_segments=k)
    return jnp.where(counts > 0, sums / counts, centres), labels, inertia


@jax.jit
def nbody_forces(pos, mass, softening=0.05):
    # The sum over sources is recast as a matrix product, which XLA runs far faster.
    n = len(mass)
    inv_r = jax.lax.rsqrt(sum((c[None, :] - c[:, None]) ** 2 for c in pos.T) + softening**2)
    inv_r = jnp.where(jnp.eye(n, dtype=bool), 0.0, inv_r)
    moments = inv_r**3 @ (mass[:, None] * jnp.column_stack([pos, jnp.ones(n)]))
    acc = GRAVITY * (moments[:, :3] - pos * moments[:, 3:])
    return acc, -0.5 * GRAVITY * mass @ (inv_r @ mass)
