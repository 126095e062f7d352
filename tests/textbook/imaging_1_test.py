"""Model-written imaging functions in the style of textbooks and scripts."""

import numpy as np

from tests.support.textbook import Cases

case = Cases()


def gray(r, n):
    return r.integers(0, 256, (n, n), dtype=np.uint8)


def convolve2d(image, kernel):
    kh, kw = kernel.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="reflect")
    out = np.zeros(image.shape)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = (padded[y : y + kh, x : x + kw] * kernel).sum()
    return out


@case(lambda r, n: (r.integers(0, 256, (n, n, 3), dtype=np.uint8),))
def sobel_edges(rgb):
    img = np.dot(rgb[..., :3], [0.299, 0.587, 0.114])
    Kx = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
    gx, gy = convolve2d(img, Kx), convolve2d(img, np.flipud(Kx.T))
    mag = np.hypot(gx, gy)
    return (mag / mag.max() * 255).astype(np.uint8)


@case(lambda r, n: (gray(r, n),))
def equalize_histogram(img):
    hist, _ = np.histogram(img.flatten(), 256, [0, 256])
    cdf = hist.cumsum()
    cdf_min = cdf[cdf > 0].min()
    lut = np.round((cdf - cdf_min) / (img.size - cdf_min) * 255).clip(0, 255).astype("uint8")
    return lut[img]


@case(lambda r, n: (gray(r, n),))
def otsu(img):
    p = np.bincount(img.ravel(), minlength=256) / img.size
    best, threshold = -1, 0
    for t in range(1, 256):
        w0, w1 = p[:t].sum(), p[t:].sum()
        if w0 == 0 or w1 == 0:
            continue
        m0 = np.dot(np.arange(t), p[:t]) / w0
        m1 = np.dot(np.arange(t, 256), p[t:]) / w1
        between = w0 * w1 * (m0 - m1) ** 2
        if between > best + 1e-6:
            best, threshold = between, t
    return threshold, img >= threshold


@case(lambda r, n: (r.random((n, n)), 30))
def rotate_bilinear(img, degrees):
    h, w = img.shape[:2]
    a = np.deg2rad(degrees)
    R = np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]])
    centre = np.array([[h / 2], [w / 2]])
    y, x = R @ (np.indices((h, w)).reshape(2, -1) - centre) + centre
    y0 = np.clip(np.floor(y).astype(int), 0, h - 2)
    x0 = np.clip(np.floor(x).astype(int), 0, w - 2)
    fy, fx = y - y0, x - x0
    top = img[y0, x0] * (1 - fx) + img[y0, x0 + 1] * fx
    bottom = img[y0 + 1, x0] * (1 - fx) + img[y0 + 1, x0 + 1] * fx
    return (top * (1 - fy) + bottom * fy).reshape(h, w)


@case(lambda r, n: (gray(r, n), 3))
def median_filter(img, size):
    r = size // 2
    padded = np.pad(img, r, mode="edge")
    h, w = img.shape
    shifts = [padded[i : i + h, j : j + w] for i in range(size) for j in range(size)]
    return np.median(np.stack(shifts), axis=0).astype(img.dtype)


@case(lambda r, n: (r.random((n, n)) > 0.5,))
def label_components(mask):
    labels = np.zeros(mask.shape, dtype=int)
    count = 0
    for i, j in np.ndindex(mask.shape):
        if mask[i, j] and not labels[i, j]:
            count += 1
            stack = [(i, j)]
            while stack:
                y, x = stack.pop()
                if 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1]:
                    if mask[y, x] and labels[y, x] == 0:
                        labels[y, x] = count
                        stack.extend([(y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1)])
    return labels, count


@case(lambda r, n: (r.random((n, n)), 2.5))
def ideal_lowpass(img, radius):
    rows, cols = img.shape
    F = np.fft.fftshift(np.fft.fft2(img))
    y, x = np.ogrid[:rows, :cols]
    F[(y - rows // 2) ** 2 + (x - cols // 2) ** 2 > radius**2] = 0
    return np.real(np.fft.ifft2(np.fft.ifftshift(F)))


@case(lambda r, n: (r.random((n, n, 3)),))
def rgb_to_hsv(rgb):
    r, g, b = np.moveaxis(rgb, -1, 0)
    v = rgb.max(axis=2)
    c = np.ptp(rgb, axis=2)
    s = np.divide(c, v, out=np.zeros_like(v), where=v != 0)
    c = c + np.finfo(float).eps
    h = np.select([v == r, v == g], [((g - b) / c) % 6, (b - r) / c + 2], (r - g) / c + 4)
    return np.dstack((h * 60, s, v))


@case(lambda r, n: (r.random((n, n)) > 0.9,))
def hough_lines(edges):
    thetas = np.deg2rad(np.arange(-88.5, 90.0, 7.0))
    diag = int(np.ceil(np.hypot(*edges.shape)))
    acc = np.zeros((2 * diag + 1, len(thetas)), dtype=np.uint64)
    for y, x in np.argwhere(edges):
        rho = np.rint(x * np.cos(thetas) + y * np.sin(thetas)).astype(int) + diag
        acc[rho, np.arange(len(thetas))] += 1
    i, j = np.unravel_index(np.argmax(acc), acc.shape)
    return acc, i - diag, thetas[j]


@case(lambda r, n: (gray(r, n),))
def floyd_steinberg(image):
    img = image.astype(float) / 255
    h, w = img.shape
    for y in range(h):
        for x in range(w):
            old = img[y, x]
            img[y, x] = new = round(old)
            for dy, dx, weight in ((0, 1, 7), (1, -1, 3), (1, 0, 5), (1, 1, 1)):
                if y + dy < h and 0 <= x + dx < w:
                    img[y + dy, x + dx] += (old - new) * weight / 16
    return np.uint8(img * 255)


test_function = case.test()
