"""JAX ports of the stencil programs."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.programs.stencil import CX, CY, OPPOSITE, RECEIVER_ROW, SOURCE_ROW, WEIGHTS

jax.config.update("jax_enable_x64", True)


def laplacian_4th_order(p):
    near = p[1:-3, 2:-2] + p[3:-1, 2:-2] + p[2:-2, 1:-3] + p[2:-2, 3:-1]
    far = p[:-4, 2:-2] + p[4:, 2:-2] + p[2:-2, :-4] + p[2:-2, 4:]
    return 4 / 3 * near - far / 12 - 5 * p[2:-2, 2:-2]


@jax.jit
def acoustic_wave(velocity, sponge, wavelet, dt=1e-3, dx=8.0):
    source = (SOURCE_ROW, velocity.shape[1] // 2)
    courant2 = (velocity[2:-2, 2:-2] * dt / dx) ** 2

    def step(state, amplitude):
        old, curr = state
        new = 2 * curr - old * sponge + jnp.pad(courant2 * laplacian_4th_order(curr), 2)
        new = (new * sponge).at[source].add(amplitude * sponge[source])
        return (curr, new), new[RECEIVER_ROW]

    rest = jnp.zeros_like(velocity)
    (_, curr), traces = lax.scan(step, (rest, rest), wavelet, unroll=2)
    return curr, traces


def periodic_laplacian(a):
    p = jnp.pad(a, 1, mode="wrap")
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * a


@partial(jax.jit, static_argnames=("params", "steps"))
def gray_scott(u, v, params, steps):
    def step(_, state):
        u, v = state
        uvv = u * v * v
        du = params.diff_u * periodic_laplacian(u) - uvv + params.feed * (1 - u)
        dv = params.diff_v * periodic_laplacian(v) + uvv - (params.feed + params.kill) * v
        return u + params.dt * du, v + params.dt * dv

    return lax.fori_loop(0, steps, step, (u, v), unroll=2)


@partial(jax.jit, static_argnames="steps")
def lattice_boltzmann(f, solid, steps, tau=0.8):
    def step(_, f):
        rho = sum(f)
        ux = sum(int(c) * fq for c, fq in zip(CX, f, strict=True) if c) / rho
        uy = sum(int(c) * fq for c, fq in zip(CY, f, strict=True) if c) / rho
        streamed = []
        for q in range(9):
            cu = 3 * (CX[q] * ux + CY[q] * uy)
            feq = WEIGHTS[q] * rho * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
            post = jnp.where(solid, f[OPPOSITE[q]], f[q] - (f[q] - feq) / tau)
            streamed.append(jnp.roll(post, (int(CY[q]), int(CX[q])), axis=(0, 1)))
        return streamed

    return jnp.stack(lax.fori_loop(0, steps, step, list(f)))


@partial(jax.jit, static_argnames="generations")
def game_of_life(board, generations):
    def step(board, _):
        padded = jnp.pad(board, 1)
        columns = padded[:-2] + padded[1:-1] + padded[2:]
        neighbours = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] - board
        board = ((neighbours | board) == 3).astype(jnp.uint8)
        return board, board.astype(jnp.float32).sum(axis=1).astype(jnp.int64).sum()

    return lax.scan(step, board, length=generations)
