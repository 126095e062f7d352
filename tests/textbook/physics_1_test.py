"""Model-written physics functions in the style of textbooks and scripts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from tests.support.textbook import Cases

case = Cases()
G = 9.81


@case(lambda r, n: (30.0, 40.0, 0.02, 1 / n))
def projectile_with_drag(v0, angle_deg, k, dt):
    theta = math.radians(angle_deg)
    pos = np.array([0.0, 0.0])
    vel = v0 * np.array([math.cos(theta), math.sin(theta)])
    path = [pos.copy()]
    while pos[1] >= 0:
        acc = np.array([0, -G]) - k * np.linalg.norm(vel) * vel
        vel += acc * dt
        pos += vel * dt
        path.append(pos.copy())
    return np.array(path)


def lorenz(t, state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


@case(lambda r, n: (lorenz, [1.0, 1.0, 1.0], np.linspace(0, 0.2, n)))
def rk4(f, y0, t):
    y = np.zeros((len(t), len(y0)))
    y[0] = y0
    for i in range(len(t) - 1):
        h = t[i + 1] - t[i]
        k1 = f(t[i], y[i])
        k2 = f(t[i] + h / 2, y[i] + h / 2 * k1)
        k3 = f(t[i] + h / 2, y[i] + h / 2 * k2)
        k4 = f(t[i] + h, y[i] + h * k3)
        y[i + 1] = y[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


@case(lambda r, n: (n, 2.3, 2, r))
def ising_metropolis(L, T, sweeps, rng):
    spins = rng.choice([-1, 1], size=(L, L))
    mags = []
    for _ in range(sweeps):
        for _ in range(L * L):
            i, j = rng.integers(0, L, size=2)
            nb = spins[(i + 1) % L, j] + spins[i - 1, j] + spins[i, (j + 1) % L] + spins[i, j - 1]
            dE = 2 * spins[i, j] * nb
            if dE <= 0 or rng.random() < np.exp(-dE / T):
                spins[i, j] *= -1
        mags.append(abs(spins.mean()))
    return np.mean(mags), spins


@case(lambda r, n: (np.linspace(-5, 5, n), 0.01, 5))
def split_step_schroedinger(x, dt, steps):
    dx = x[1] - x[0]
    k = 2 * np.pi * np.fft.fftfreq(x.size, d=dx)
    psi = np.exp(-((x - 1) ** 2) / 2 + 2j * x)
    psi /= np.sqrt(np.sum(np.abs(psi) ** 2) * dx)
    half = np.exp(-0.25j * x**2 * dt)
    for _ in range(steps):
        psi = half * np.fft.ifft(np.exp(-0.5j * k**2 * dt) * np.fft.fft(half * psi))
    return np.trapezoid(x * np.abs(psi) ** 2, x), psi


@case(lambda r, n: (n, 5.0))
def oscillator_levels(N, L):
    x, dx = np.linspace(-L, L, N, retstep=True)
    off = np.ones(N - 1)
    kinetic = -(np.diag(off, -1) - 2 * np.eye(N) + np.diag(off, 1)) / (2 * dx**2)
    energies, states = np.linalg.eigh(kinetic + np.diag(0.5 * x**2))
    return energies[:3], states[:, 0] ** 2 / dx


@case(lambda r, n: (r.random((n, 3)) * 9, 9.0, 4.0))
def lennard_jones(pos, box, cutoff):
    d = pos[:, np.newaxis, :] - pos[np.newaxis, :, :]
    d -= box * np.round(d / box)
    r2 = (d**2).sum(-1)
    np.fill_diagonal(r2, np.inf)
    inv6 = np.where(r2 < cutoff**2, r2**-3, 0.0)
    forces = np.einsum("ij,ijk->ik", 24 * (2 * inv6**2 - inv6) / r2, d)
    upper = np.triu_indices(len(pos), k=1)
    return {"forces": forces, "energy": np.sum(4 * (inv6[upper] ** 2 - inv6[upper]))}


@dataclass
class Charge:
    q: float
    x: float
    y: float

    def field(self, X, Y):
        r3 = np.hypot(X - self.x, Y - self.y) ** 3
        return self.q * (X - self.x) / r3, self.q * (Y - self.y) / r3


@case(lambda r, n: ([Charge(1.0, -0.51, 0.1), Charge(-1.0, 0.52, 0.1)], n))
def electric_field(charges, n):
    Y, X = np.mgrid[-2 : 2 : n * 1j, -2 : 2 : n * 1j]
    Ex, Ey = np.zeros_like(X), np.zeros_like(Y)
    for c in charges:
        ex, ey = c.field(X, Y)
        Ex += ex
        Ey += ey
    return Ex, Ey, np.log10(np.sqrt(Ex**2 + Ey**2))


@case(lambda r, n: (np.linspace(-1e-3, 1e-3, n + 1), 5e-7, 1e-3))
def airy_pattern(theta, wavelength, radius):
    x = 2 * np.pi / wavelength * radius * np.sin(theta)
    with np.errstate(divide="ignore", invalid="ignore"):
        intensity = (2 * special.j1(x) / x) ** 2
    intensity[np.isnan(intensity)] = 1
    return intensity


@case(lambda r, n: (np.linspace(0.1, 6, n), 0.4))
def kepler_orbit(M, e, tol=1e-10):
    E = M.copy()
    for _ in range(50):
        delta = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        E = E - delta
        if np.all(np.abs(delta) < tol):
            break
    else:
        raise RuntimeError(f"no convergence for e={e}")
    nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    r = 1 - e * np.cos(E)
    return np.column_stack((r * np.cos(nu), r * np.sin(nu)))


@case(lambda r, n: ([1.38, 2.1, 1.6], [100.0, 70.0, 90.0], np.linspace(400, 700, n)))
def thin_film_reflectance(indices, thicknesses, wavelengths, n_sub=1.52):
    R = []
    for lam in wavelengths:
        M = np.identity(2, dtype=complex)
        for n, d in zip(indices, thicknesses, strict=True):
            p = 2 * np.pi * n * d / lam
            M = M @ np.array([[np.cos(p), 1j * np.sin(p) / n], [1j * n * np.sin(p), np.cos(p)]])
        B, C = M.dot([1, n_sub])
        R.append(abs((B - C) / (B + C)) ** 2)
    return np.asarray(R)


test_function = case.test()
