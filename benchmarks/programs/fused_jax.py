"""JAX ports of the elementwise programs."""

from functools import partial

import jax
import jax.numpy as jnp

from benchmarks.programs.fused import CDF_COEFFS, D65_WHITE, EARTH_RADIUS_KM, LAB_EPSILON

jax.config.update("jax_enable_x64", True)


def norm_pdf(x):
    return jnp.exp(-0.5 * x**2) / jnp.sqrt(2 * jnp.pi)


def norm_cdf(x):
    t = 1.0 / (1.0 + 0.2316419 * jnp.abs(x))
    poly = 0.0
    for coeff in reversed(CDF_COEFFS):
        poly = (poly + coeff) * t
    tail = norm_pdf(x) * poly
    return jnp.where(x >= 0, 1.0 - tail, tail)


@jax.jit
def black_scholes(spot, strike, expiry, vol, is_call, rate=0.03):
    sqrt_t = jnp.sqrt(expiry)
    d1 = (jnp.log(spot / strike) + (rate + 0.5 * vol**2) * expiry) / (vol * sqrt_t)
    d2 = d1 - vol * sqrt_t
    discounted = strike * jnp.exp(-rate * expiry)
    n1 = norm_cdf(d1)
    call = spot * n1 - discounted * norm_cdf(d2)
    price = jnp.where(is_call, call, call - spot + discounted)
    delta = jnp.where(is_call, n1, n1 - 1.0)
    gamma = norm_pdf(d1) / (spot * vol * sqrt_t)
    vega = spot * norm_pdf(d1) * sqrt_t
    return price, delta, gamma, vega


@jax.jit
def great_circle(origins, targets, radius=EARTH_RADIUS_KM):
    lat1, lon1 = jnp.radians(origins).T[:, :, None]
    lat2, lon2 = jnp.radians(targets).T
    dlat, dlon = lat2 - lat1, lon2 - lon1
    sin1, cos1, sin2, cos2 = jnp.sin(lat1), jnp.cos(lat1), jnp.sin(lat2), jnp.cos(lat2)
    h = jnp.sin(dlat / 2) ** 2 + cos1 * cos2 * jnp.sin(dlon / 2) ** 2
    distance = 2 * radius * jnp.arcsin(jnp.sqrt(jnp.clip(h, 0.0, 1.0)))
    east = jnp.sin(dlon) * cos2
    north = cos1 * sin2 - sin1 * cos2 * jnp.cos(dlon)
    angle = jnp.degrees(jnp.arctan2(east, north))
    return distance, jnp.where(angle < 0, angle + 360.0, angle)


def lab_curve(t):
    # exp(log(t) / 3) is vectorised by XLA; cbrt is not.
    return jnp.where(t > LAB_EPSILON, jnp.exp(jnp.log(t) / 3), 7.787 * t + 16 / 116)


@jax.jit
def rgb_to_lab(image):
    c = image.astype(jnp.float32) / 255
    rgb = jnp.where(c > 0.04045, jnp.exp(2.4 * jnp.log((c + 0.055) / 1.055)), c / 12.92)
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    fx = lab_curve((0.412453 * r + 0.357580 * g + 0.180423 * b) / D65_WHITE[0])
    fy = lab_curve((0.212671 * r + 0.715160 * g + 0.072169 * b) / D65_WHITE[1])
    fz = lab_curve((0.019334 * r + 0.119193 * g + 0.950227 * b) / D65_WHITE[2])
    return jnp.stack([116 * fy - 16, 500 * (fx - fy), 200 * (fy - fz)], axis=-1)


@partial(jax.jit, static_argnames="config", donate_argnames=("param", "m", "v"))
def adam_step(param, grad, m, v, step, config):
    grad = jnp.clip(grad, -config.clip, config.clip)
    m = config.beta1 * m + (1 - config.beta1) * grad
    v = config.beta2 * v + (1 - config.beta2) * grad**2
    m_hat = m / (1 - config.beta1**step).astype(m.dtype)
    v_hat = v / (1 - config.beta2**step).astype(v.dtype)
    update = m_hat / (jnp.sqrt(v_hat) + config.eps) + config.weight_decay * param
    return param - config.lr * update, m, v
