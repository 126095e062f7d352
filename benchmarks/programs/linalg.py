"""Matrix products with elementwise work around them, gathers and scatters."""

import numpy as np


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def causal_attention(x, w_qkv, w_out, n_heads):
    """Multi-head causal self-attention with a residual connection."""
    batch, length, width = x.shape
    head_dim = width // n_heads
    q, k, v = (
        part.reshape(batch, length, n_heads, head_dim).transpose(0, 2, 1, 3)
        for part in np.split(x @ w_qkv, 3, axis=-1)
    )
    scores = q @ k.swapaxes(-1, -2) / head_dim**0.5
    visible = np.tril(np.ones((length, length), dtype=bool))
    heads = softmax(np.where(visible, scores, -np.inf)) @ v
    return x + heads.transpose(0, 2, 1, 3).reshape(batch, length, width) @ w_out


def mlp_epoch(x, y, w1, b1, w2, b2, batch_size=128, lr=0.01):
    """One epoch of minibatch SGD on a ReLU regression network, backpropagated by hand."""
    losses = []
    for start in range(0, len(x) - batch_size + 1, batch_size):
        xb, yb = x[start : start + batch_size], y[start : start + batch_size]
        hidden = np.maximum(xb @ w1 + b1, 0)
        error = hidden @ w2 + b2 - yb
        losses.append(np.mean(error**2))
        d_out = 2 * error / batch_size
        d_hidden = (d_out @ w2.T) * (hidden > 0)
        w2 -= lr * (hidden.T @ d_out)
        b2 -= lr * d_out.sum(axis=0)
        w1 -= lr * (xb.T @ d_hidden)
        b1 -= lr * d_hidden.sum(axis=0)
    return w1, b1, w2, b2, np.array(losses)


def csr_matvec(data, indices, indptr, x):
    return np.add.reduceat(data * x[indices], indptr[:-1])


def conjugate_gradient(data, indices, indptr, b, tol=1e-8, max_iter=500):
    """Conjugate gradient solve of a positive definite CSR system with no empty rows."""
    x = np.zeros_like(b)
    r, p = b.copy(), b.copy()
    rr = r @ r
    target = tol * np.linalg.norm(b)
    iterations = 0
    while np.sqrt(rr) > target and iterations < max_iter:
        ap = csr_matvec(data, indices, indptr, p)
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr, rr_old = r @ r, rr
        p = r + (rr / rr_old) * p
        iterations += 1
    return x, iterations


def deposit_particles(pos, vel, charge, rho, box=1.0):
    """Add cloud-in-cell charge to a periodic mesh; tally counts and energy per cell."""
    n = len(rho)
    scaled = pos * (n / box)
    cell = np.floor(scaled).astype(np.int64)
    fx, fy = (scaled - cell).T
    ix, iy = (cell % n).T
    for dx, wx in ((0, 1 - fx), (1, fx)):
        for dy, wy in ((0, 1 - fy), (1, fy)):
            np.add.at(rho, ((ix + dx) % n, (iy + dy) % n), charge * wx * wy)
    flat = ix * n + iy
    counts = np.bincount(flat, minlength=n * n)
    energy = np.bincount(flat, weights=0.5 * (vel**2).sum(axis=1), minlength=n * n)
    return rho, counts.reshape(n, n), (energy / np.maximum(counts, 1)).reshape(n, n)


def causal_attention_args(scale=1.0):
    rng = np.random.default_rng(601)
    length, width = int(512 * scale**0.5), 256
    x = rng.standard_normal((4, length, width), dtype=np.float32)
    w_qkv = rng.standard_normal((width, 3 * width), dtype=np.float32) / width**0.5
    w_out = rng.standard_normal((width, width), dtype=np.float32) / width**0.5
    return x, w_qkv, w_out, 8


def mlp_epoch_args(scale=1.0):
    rng = np.random.default_rng(602)
    n, n_in, n_hidden, n_out = max(256, int(25_600 * scale)), 64, 256, 8
    x = rng.normal(size=(n, n_in))
    y = np.sin(x[:, :n_out]) + 0.5 * x[:, n_out : 2 * n_out]
    w1 = rng.normal(0, n_in**-0.5, (n_in, n_hidden))
    w2 = rng.normal(0, n_hidden**-0.5, (n_hidden, n_out))
    return x, y, w1, np.zeros(n_hidden), w2, np.zeros(n_out)


def conjugate_gradient_args(scale=1.0):
    rng = np.random.default_rng(603)
    side = int(250 * scale**0.5)
    n = side * side
    i, j = np.divmod(np.arange(n), side)
    columns = np.arange(n)[:, None] + np.array([-side, -1, 0, 1, side])
    present = np.column_stack([i > 0, j > 0, np.ones(n, dtype=bool), j < side - 1, i < side - 1])
    values = np.full((n, 5), -1.0)
    values[:, 2] = 4 + rng.uniform(0.05, 0.2, n)
    indptr = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(np.int32)
    return values[present], columns[present].astype(np.int32), indptr, rng.normal(size=n)


def deposit_particles_args(scale=1.0):
    rng = np.random.default_rng(604)
    n = int(800_000 * scale)
    pos, vel = rng.normal(0.5, 0.25, (n, 2)), rng.normal(size=(n, 3))
    return pos, vel, rng.uniform(0.5, 1.5, n), np.zeros((256, 256))


WORKLOADS = [
    (causal_attention, causal_attention_args, 1e-5),
    (mlp_epoch, mlp_epoch_args, 1e-9),
    (conjugate_gradient, conjugate_gradient_args, 1e-8),
    (deposit_particles, deposit_particles_args, 1e-10),
]
