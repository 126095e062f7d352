"""Numba ports of the elementwise programs."""

import math

import numpy as np
from numba import float32 as f32
from numba import prange

from benchmarks.programs.fused import CDF_COEFFS, D65_WHITE, EARTH_RADIUS_KM, LAB_EPSILON
from benchmarks.programs.numba_support import parallel, serial


@serial
def norm_pdf(x):
    return math.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


@serial
def norm_cdf(x, pdf):
    t = 1.0 / (1.0 + 0.2316419 * abs(x))
    c0, c1, c2, c3, c4 = CDF_COEFFS
    tail = pdf * t * (c0 + t * (c1 + t * (c2 + t * (c3 + t * c4))))
    return 1.0 - tail if x >= 0 else tail


@parallel
def black_scholes(spot, strike, expiry, vol, is_call, rate=0.03):
    n = spot.size
    price, delta, gamma, vega = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for i in prange(n):
        s, t, sigma = spot[i], expiry[i], vol[i]
        sqrt_t = math.sqrt(t)
        d1 = (math.log(s / strike[i]) + (rate + 0.5 * sigma * sigma) * t) / (sigma * sqrt_t)
        d2 = d1 - sigma * sqrt_t
        discounted = strike[i] * math.exp(-rate * t)
        pdf = norm_pdf(d1)
        n1 = norm_cdf(d1, pdf)
        call = s * n1 - discounted * norm_cdf(d2, norm_pdf(d2))
        put = 1.0 - is_call[i]
        price[i] = call + put * (discounted - s)
        delta[i] = n1 - put
        gamma[i] = pdf / (s * sigma * sqrt_t)
        vega[i] = s * pdf * sqrt_t
    return price, delta, gamma, vega


@parallel
def great_circle(origins, targets, radius=EARTH_RADIUS_KM):
    n, m = len(origins), len(targets)
    lat2, lon2 = np.radians(targets[:, 0]), np.radians(targets[:, 1])
    sin2, cos2 = np.sin(lat2), np.cos(lat2)
    distance, bearing = np.empty((n, m)), np.empty((n, m))
    for i in prange(n):
        lat1, lon1 = math.radians(origins[i, 0]), math.radians(origins[i, 1])
        sin1, cos1 = math.sin(lat1), math.cos(lat1)
        for j in range(m):
            dlon = lon2[j] - lon1
            h = math.sin((lat2[j] - lat1) / 2) ** 2 + cos1 * cos2[j] * math.sin(dlon / 2) ** 2
            distance[i, j] = 2 * radius * math.asin(math.sqrt(min(max(h, 0.0), 1.0)))
            east = math.sin(dlon) * cos2[j]
            north = cos1 * sin2[j] - sin1 * cos2[j] * math.cos(dlon)
            angle = math.degrees(math.atan2(east, north))
            bearing[i, j] = angle + 360.0 * (angle < 0)
    return distance, bearing


@serial
def lab_curve(t):
    return t ** f32(1 / 3) if t > f32(LAB_EPSILON) else f32(7.787) * t + f32(16 / 116)


@parallel
def rgb_to_lab(image):
    linear = np.empty(256, np.float32)
    for level in range(256):
        c = level / 255
        linear[level] = ((c + 0.055) / 1.055) ** 2.4 if c > 0.04045 else c / 12.92
    lab = np.empty(image.shape, np.float32)
    for i in prange(image.shape[0]):
        for j in range(image.shape[1]):
            r, g, b = linear[image[i, j, 0]], linear[image[i, j, 1]], linear[image[i, j, 2]]
            x = f32(0.412453) * r + f32(0.357580) * g + f32(0.180423) * b
            y = f32(0.212671) * r + f32(0.715160) * g + f32(0.072169) * b
            z = f32(0.019334) * r + f32(0.119193) * g + f32(0.950227) * b
            fx = lab_curve(x / f32(D65_WHITE[0]))
            fy = lab_curve(y / f32(D65_WHITE[1]))
            fz = lab_curve(z / f32(D65_WHITE[2]))
            lab[i, j, 0] = f32(116) * fy - f32(16)
            lab[i, j, 1] = f32(500) * (fx - fy)
            lab[i, j, 2] = f32(200) * (fy - fz)
    return lab


@parallel
def adam_kernel(param, grad, m, v, step, lr, beta1, beta2, eps, decay, clip):
    bias1, bias2 = f32(1 - beta1**step), f32(1 - beta2**step)
    for i in prange(param.size):
        g = min(max(grad[i], f32(-clip)), f32(clip))
        mi = f32(beta1) * m[i] + f32(1 - beta1) * g
        vi = f32(beta2) * v[i] + f32(1 - beta2) * g * g
        m[i], v[i] = mi, vi
        update = mi / bias1 / (np.sqrt(vi / bias2) + f32(eps))
        param[i] -= f32(lr) * (update + f32(decay) * param[i])


def adam_step(param, grad, m, v, step, config):
    c = config
    flat = (a.reshape(-1) for a in (param, grad, m, v))
    adam_kernel(*flat, step, c.lr, c.beta1, c.beta2, c.eps, c.weight_decay, c.clip)
    return param, m, v
