"""Finite differences in time loops, from one to three dimensions."""

import numpy as np


def burgers_1d(u, steps, courant=0.2, viscosity=0.25):
    """Viscous Burgers flow by upwind differences, with fixed ends."""
    for _ in range(steps):
        advection = courant * u[1:-1] * (u[1:-1] - u[:-2])
        u[1:-1] += viscosity * (u[2:] - 2 * u[1:-1] + u[:-2]) - advection
    return u


def jacobi_plate(t, sweeps):
    """Relax the temperature of a plate whose edges are held fixed."""
    for _ in range(sweeps):
        t[1:-1, 1:-1] = 0.25 * (t[:-2, 1:-1] + t[2:, 1:-1] + t[1:-1, :-2] + t[1:-1, 2:])
    return t


def heat_block(t, steps, k=0.1):
    """Explicit heat conduction in a solid block, with two buffers."""
    new = t.copy()
    for _ in range(steps):
        centre = t[1:-1, 1:-1, 1:-1]
        along_z = t[:-2, 1:-1, 1:-1] + t[2:, 1:-1, 1:-1]
        along_y = t[1:-1, :-2, 1:-1] + t[1:-1, 2:, 1:-1]
        along_x = t[1:-1, 1:-1, :-2] + t[1:-1, 1:-1, 2:]
        new[1:-1, 1:-1, 1:-1] = centre + k * (along_z + along_y + along_x - 6 * centre)
        t, new = new, t
    return t


def maxwell_yee(ez, hx, hy, pulse, courant=0.5):
    """Transverse magnetic waves on a staggered grid in a metal box, driven along one wall."""
    for amplitude in pulse:
        ez[0, :] = amplitude
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        ez[1:-1, 1:-1] += courant * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
    return ez, hx, hy


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbour_sum(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def driven_cavity(u, v, p, steps, h, dt, nu=0.05, pressure_sweeps=20):
    """Incompressible flow in a box under a sliding lid."""
    for _ in range(steps):
        ux, uy, vx, vy = ddx(u, h), ddy(u, h), ddx(v, h), ddy(v, h)
        source = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2
        for _ in range(pressure_sweeps):
            p[1:-1, 1:-1] = 0.25 * (neighbour_sum(p) - h**2 * source)
            p[:, 0] = p[:, 1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[-1, :] = 0.0
        uc, vc = u[1:-1, 1:-1], v[1:-1, 1:-1]
        du = nu * (neighbour_sum(u) - 4 * uc) / h**2 - uc * ux - vc * uy - ddx(p, h)
        dv = nu * (neighbour_sum(v) - 4 * vc) / h**2 - uc * vx - vc * vy - ddy(p, h)
        u[1:-1, 1:-1] += dt * du
        v[1:-1, 1:-1] += dt * dv
        u[-1, :] = 1.0
    return u, v, p


def burgers_1d_args(scale=1.0):
    x = np.linspace(0, 1, int(20_000 * scale**0.5))
    return 1 + 0.5 * np.sin(40 * x), int(2000 * scale**0.5)


def jacobi_plate_args(scale=1.0):
    n = int(500 * scale**0.4)
    return np.random.default_rng(902).random((n, n + 3)), int(120 * scale**0.2)


def heat_block_args(scale=1.0):
    n = int(80 * scale**0.28)
    return np.random.default_rng(903).random((n, n + 1, n + 2)), int(30 * scale**0.16)


def maxwell_yee_args(scale=1.0):
    rng = np.random.default_rng(904)
    n = int(400 * scale**0.4)
    m = n + n // 4
    fields = (rng.normal(0, 0.01, shape) for shape in ((n, m), (n, m - 1), (n - 1, m)))
    return *fields, np.sin(0.2 * np.arange(int(80 * scale**0.2)))


def driven_cavity_args(scale=1.0):
    n = int(160 * scale**0.35)
    u, v, p = np.random.default_rng(905).normal(0, 1e-3, (3, n, n))
    return u.copy(), v.copy(), p.copy(), int(50 * scale**0.3), 1 / n, 0.5 / n**2


WORKLOADS = [
    (burgers_1d, burgers_1d_args, 1e-10),
    (jacobi_plate, jacobi_plate_args, 1e-10),
    (heat_block, heat_block_args, 1e-10),
    (maxwell_yee, maxwell_yee_args, 1e-10),
    (driven_cavity, driven_cavity_args, 1e-9),
]
