"""Numba ports of the finite-difference programs: two buffers, and one vector loop per row."""

import numpy as np
from numba import prange

from benchmarks.programs.numba_support import parallel, serial

TILE = 2048  # Points of a 1-D grid that stay in the first-level cache in two buffers. An estimate.
TILE_STEPS = 64  # Time steps taken on a tile, at the cost of a halo as wide. An estimate.


@serial
def burgers_steps(u, steps, courant, viscosity):
    new = u.copy()
    for _ in range(steps):
        for i in range(len(u) - 2):
            left, mid, right = u[i], u[i + 1], u[i + 2]
            new[i + 1] = mid + (viscosity * (right - 2 * mid + left) - courant * mid * (mid - left))
        u, new = new, u
    return u


@parallel
def burgers_tiles(u, out, steps, courant, viscosity):
    n = len(u)
    for tile in prange((n + TILE - 1) // TILE):
        lo = np.int64(tile) * TILE
        hi, start = min(lo + TILE, n), max(lo - steps, 0)
        local = burgers_steps(u[start : hi + steps].copy(), steps, courant, viscosity)
        out[lo:hi] = local[lo - start : hi - start]


def burgers_1d(u, steps, courant=0.2, viscosity=0.25):
    if len(u) <= TILE:
        u[:] = burgers_steps(u, steps, courant, viscosity)
        return u
    src, dst = u, np.empty_like(u)
    for done in range(0, steps, TILE_STEPS):
        burgers_tiles(src, dst, min(TILE_STEPS, steps - done), courant, viscosity)
        src, dst = dst, src
    u[:] = src
    return u


@serial
def jacobi_row(up, mid, down, out):
    for j in range(len(mid) - 2):
        out[j + 1] = 0.25 * (up[j + 1] + down[j + 1] + mid[j] + mid[j + 2])


@parallel
def jacobi_sweep(t, out):
    for i in prange(len(t) - 2):
        jacobi_row(t[i], t[i + 1], t[i + 2], out[i + 1])


@serial
def jacobi_plate(t, sweeps):
    src, dst = t, t.copy()
    for _ in range(sweeps):
        jacobi_sweep(src, dst)
        src, dst = dst, src
    if sweeps % 2:
        t[:] = src
    return t


@serial
def heat_plane(below, plane, above, out, k):
    for i in range(plane.shape[0] - 2):
        for j in range(plane.shape[1] - 2):
            centre = plane[i + 1, j + 1]
            along_z = below[i + 1, j + 1] + above[i + 1, j + 1]
            along_y = plane[i, j + 1] + plane[i + 2, j + 1]
            along_x = plane[i + 1, j] + plane[i + 1, j + 2]
            out[i + 1, j + 1] = centre + k * (along_z + along_y + along_x - 6 * centre)


@parallel
def heat_step(t, out, k):
    for z in prange(len(t) - 2):
        heat_plane(t[z], t[z + 1], t[z + 2], out[z + 1], k)


@serial
def heat_block(t, steps, k=0.1):
    new = t.copy()
    for _ in range(steps):
        heat_step(t, new, k)
        t, new = new, t
    return t


@serial
def add_difference(out, factor, plus, minus):
    for j in range(len(out)):
        out[j] += factor * (plus[j] - minus[j])


@serial
def electric_row(ez, hx, hy_before, hy, courant):
    for j in range(len(ez) - 2):
        ez[j + 1] += courant * (hy[j + 1] - hy_before[j + 1] - hx[j + 1] + hx[j])


@parallel
def maxwell_step(ez, hx, hy, courant):
    n = len(ez)
    for i in prange(n):
        add_difference(hx[i], -courant, ez[i, 1:], ez[i])
        if i < n - 1:
            add_difference(hy[i], courant, ez[i + 1], ez[i])
    for i in prange(n - 2):
        electric_row(ez[i + 1], hx[i + 1], hy[i], hy[i + 1], courant)


@serial
def maxwell_yee(ez, hx, hy, pulse, courant=0.5):
    for amplitude in pulse:
        ez[0, :] = amplitude
        maxwell_step(ez, hx, hy, courant)
    return ez, hx, hy


@serial
def source_row(u, v, out, h, dt):
    """`u` and `v` are three rows, centred on the row of `out`; so below."""
    half, rate = 0.5 / h, 1 / dt
    for j in range(len(out) - 2):
        ux, uy = (u[1, j + 2] - u[1, j]) * half, (u[2, j + 1] - u[0, j + 1]) * half
        vx, vy = (v[1, j + 2] - v[1, j]) * half, (v[2, j + 1] - v[0, j + 1]) * half
        out[j + 1] = h * h * ((ux + vy) * rate - ux * ux - 2 * uy * vx - vy * vy)


@serial
def pressure_row(p, source, out):
    for j in range(len(out) - 2):
        out[j + 1] = 0.25 * (p[1, j + 2] + p[1, j] + p[2, j + 1] + p[0, j + 1] - source[j + 1])
    out[0], out[-1] = out[1], out[-2]


@serial
def momentum_row(f, u, v, p_plus, p_minus, out, h, dt, nu):
    half, diffusion = 0.5 / h, nu / h**2
    for j in range(len(out) - 2):
        west, mid, east, south, north = f[1, j], f[1, j + 1], f[1, j + 2], f[0, j + 1], f[2, j + 1]
        push = u[j + 1] * (east - west) + v[j + 1] * (north - south) + p_plus[j] - p_minus[j]
        out[j + 1] = mid + dt * (diffusion * (east + west + north + south - 4 * mid) - push * half)


@parallel
def find_source(u, v, source, h, dt):
    for i in prange(len(u) - 2):
        source_row(u[i : i + 3], v[i : i + 3], source[i + 1], h, dt)


@parallel
def pressure_sweep(p, source, out):
    for i in prange(len(p) - 2):
        pressure_row(p[i : i + 3], source[i + 1], out[i + 1])


@parallel
def advance_velocity(u, v, p, u_out, v_out, h, dt, nu):
    for i in prange(len(u) - 2):
        uc, vc = u[i + 1], v[i + 1]
        momentum_row(u[i : i + 3], uc, vc, p[i + 1, 2:], p[i + 1], u_out[i + 1], h, dt, nu)
        momentum_row(v[i : i + 3], uc, vc, p[i + 2, 1:], p[i, 1:], v_out[i + 1], h, dt, nu)


@serial
def cavity_run(u, v, p, steps, h, dt, nu, pressure_sweeps):
    u_out, v_out, p_out, source = u.copy(), v.copy(), p.copy(), np.empty_like(p)
    for _ in range(steps):
        find_source(u, v, source, h, dt)
        for _ in range(pressure_sweeps):
            pressure_sweep(p, source, p_out)
            for j in range(p.shape[1]):
                p_out[0, j], p_out[-1, j] = p_out[1, j], 0.0
            p, p_out = p_out, p
        advance_velocity(u, v, p, u_out, v_out, h, dt, nu)
        u_out[-1, :] = 1.0
        u, v, u_out, v_out = u_out, v_out, u, v
    return u, v, p


def driven_cavity(u, v, p, steps, h, dt, nu=0.05, pressure_sweeps=20):
    u[:], v[:], p[:] = cavity_run(u, v, p, steps, h, dt, nu, pressure_sweeps)
    return u, v, p
