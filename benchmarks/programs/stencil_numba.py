"""Numba ports of the stencil programs."""

import numpy as np
from numba import njit, prange, uint8

from benchmarks.programs.numba_support import parallel, serial
from benchmarks.programs.stencil import CX, CY, OPPOSITE, RECEIVER_ROW, SOURCE_ROW, WEIGHTS


@serial
def wave_row(p, i, old, courant2, sponge):
    up2, up, mid, down, down2 = p[i], p[i + 1], p[i + 2], p[i + 3], p[i + 4]
    for j in range(mid.size - 4):
        c = j + 2
        near = up[c] + down[c] + mid[j + 1] + mid[j + 3]
        far = up2[c] + down2[c] + mid[j] + mid[j + 4]
        lap = 4 / 3 * near - far * (1 / 12) - 5 * mid[c]
        old[c] = (2 * mid[c] - old[c] * sponge[c] + courant2[c] * lap) * sponge[c]


@parallel
def wave_step(curr, old, courant2, sponge):
    for i in prange(len(curr) - 4):
        wave_row(curr, i, old[i + 2], courant2[i + 2], sponge[i + 2])


@serial
def acoustic_wave(velocity, sponge, wavelet, dt=1e-3, dx=8.0):
    nx = velocity.shape[1]
    courant2 = (velocity * dt / dx) ** 2
    old, curr = np.zeros_like(velocity), np.zeros_like(velocity)
    traces = np.empty((len(wavelet), nx))
    for step in range(len(wavelet)):
        wave_step(curr, old, courant2, sponge)
        old[SOURCE_ROW, nx // 2] += wavelet[step] * sponge[SOURCE_ROW, nx // 2]
        old, curr = curr, old
        for j in range(nx):
            traces[step, j] = curr[RECEIVER_ROW, j]
    return curr, traces


@njit(inline="always")
def react(u, v, up, i, down, left, j, right, coeffs):
    diff_u, diff_v, feed, kill, dt = coeffs
    a, b = u[i, j], v[i, j]
    lap_u = u[up, j] + u[down, j] + u[i, left] + u[i, right] - 4 * a
    lap_v = v[up, j] + v[down, j] + v[i, left] + v[i, right] - 4 * b
    du = diff_u * lap_u - a * b * b + feed * (1 - a)
    dv = diff_v * lap_v + a * b * b - (feed + kill) * b
    return a + dt * du, b + dt * dv


@serial
def gray_scott_row(u, v, i, u_out, v_out, coeffs):
    n, m = u.shape
    up, down = (i + n - 1) % n, (i + 1) % n
    u_out[0], v_out[0] = react(u, v, up, i, down, m - 1, 0, 1, coeffs)
    for j in range(m - 2):
        u_out[j + 1], v_out[j + 1] = react(u, v, up, i, down, j, j + 1, j + 2, coeffs)
    u_out[m - 1], v_out[m - 1] = react(u, v, up, i, down, m - 2, m - 1, 0, coeffs)


@parallel
def gray_scott_step(u, v, u_out, v_out, coeffs):
    for i in prange(len(u)):
        gray_scott_row(u, v, np.int64(i), u_out[i], v_out[i], coeffs)


@serial
def gray_scott_run(u, v, coeffs, steps):
    u_out, v_out = np.empty_like(u), np.empty_like(v)
    for _ in range(steps):
        gray_scott_step(u, v, u_out, v_out, coeffs)
        u, v, u_out, v_out = u_out, v_out, u, v
    return u, v


def gray_scott(u, v, params, steps):
    coeffs = (params.diff_u, params.diff_v, params.feed, params.kill, params.dt)
    u[:], v[:] = gray_scott_run(u, v, coeffs, steps)
    return u, v


@serial
def collide_and_stream_row(f, out, solid, y, omega):
    _, ny, nx = f.shape
    rho, ux, uy, post = np.empty(nx), np.empty(nx), np.empty(nx), np.empty(nx)
    for x in range(nx):
        east = f[1, y, x] + f[5, y, x] + f[8, y, x]
        west = f[3, y, x] + f[6, y, x] + f[7, y, x]
        north = f[2, y, x] + f[5, y, x] + f[6, y, x]
        south = f[4, y, x] + f[7, y, x] + f[8, y, x]
        density = f[0, y, x] + f[2, y, x] + f[4, y, x] + east + west
        rho[x], ux[x], uy[x] = density, (east - west) / density, (north - south) / density
    for q in range(9):
        cx, cy, weight = CX[q], CY[q], WEIGHTS[q]
        own, opposite, target = f[q, y], f[OPPOSITE[q], y], out[q, (y + cy) % ny]
        for x in range(nx):
            cu = 3 * (cx * ux[x] + cy * uy[x])
            feq = weight * rho[x] * (1 + cu + 0.5 * cu * cu - 1.5 * (ux[x] ** 2 + uy[x] ** 2))
            relaxed, bounced = own[x] - omega * (own[x] - feq), opposite[x]
            post[x] = bounced if solid[x] else relaxed
        shifted = target[1 + cx :]
        for x in range(nx - 2):
            shifted[x] = post[x + 1]
        target[cx % nx], target[(nx - 1 + cx) % nx] = post[0], post[nx - 1]


@parallel
def collide_and_stream(f, out, solid, omega):
    for y in prange(f.shape[1]):
        collide_and_stream_row(f, out, solid[y], np.int64(y), omega)


def lattice_boltzmann(f, solid, steps, tau=0.8):
    src, dst = f, np.empty_like(f)
    for _ in range(steps):
        collide_and_stream(src, dst, solid, 1 / tau)
        src, dst = dst, src
    if src is not f:
        f[:] = src
    return f


@serial
def life_row(up, mid, down, out):
    alive = np.int32(0)
    for j in range(mid.size - 2):
        above = up[j] + up[j + 1] + up[j + 2]
        below = down[j] + down[j + 1] + down[j + 2]
        out[j + 1] = uint8(uint8(above + below + mid[j] + mid[j + 2]) | mid[j + 1]) == uint8(3)
    for j in range(out.size):
        alive = np.int32(alive + out[j])
    return alive


@parallel
def life_step(src, dst):
    alive = 0
    for i in prange(len(src) - 2):
        alive += life_row(src[i], src[i + 1], src[i + 2], dst[i + 1])
    return alive


def game_of_life(board, generations):
    src = np.pad(board, 1)
    dst = np.zeros_like(src)
    population = np.empty(generations, np.int64)
    for gen in range(generations):
        population[gen] = life_step(src, dst)
        src, dst = dst, src
    return src[1:-1, 1:-1].copy(), population
