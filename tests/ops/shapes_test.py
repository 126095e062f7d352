import numpy as np

from tests.ops.samples import numbers
from tests.support.compare import assert_each, assert_expressions


def test_reshaping_gives_a_view_when_numpy_does(layout):
    assert_expressions(
        """
        a.reshape(-1), a.reshape(6, 4), a.reshape((2, 12)), np.reshape(a, (4, -1, 2))
        a.reshape(2, 3, 2, 2), a.reshape(1, 2, 1, 3, 4), a.reshape(k, -1)
        a.reshape(6, 4, order="F"), a.reshape(4, 6, order="A"), a.T.reshape(12, 2)
        a[:, :, ::2].reshape(-1), a[:, :2].reshape(2, 8)
        a[:, :2].reshape(4, 4), a[0, 0, 0].reshape(1)
        a.ravel(), a.ravel("F"), a.ravel("A"), a.flatten(), a.flatten("F"), a.flatten("K")
        a.ravel("K"), a[:, 1, 1].ravel()
        a[:1, :1, :1].ravel(), a[:0].reshape(4, 0, 7), a[:0].ravel()
        a.copy(), a.copy("K"), a.copy("F"), a.copy("A"), np.copy(a), np.array(a, ndmin=4)
        np.asarray(a), np.ascontiguousarray(a), np.asfortranarray(a), np.asarray(a, np.float32)
        a.astype(int), a.astype(float, copy=False), a.astype("f2", order="C"), np.astype(a, bool)
        """,
        a=layout(numbers((2, 3, 4))),
        k=2,
    )


def test_views(layout):
    assert_expressions(
        """
        a.T, a.mT, a.transpose(1, 0, 2), a.transpose((2, 0, 1)), np.transpose(a), a.swapaxes(0, -1)
        np.moveaxis(a, 0, -1), np.moveaxis(a, [0, 1], [2, 0]), np.expand_dims(a, (0, 3))
        a[:1, :, :1].squeeze(), np.squeeze(a[:1], 0), np.squeeze(a, ()), a[:1, :1, :1].squeeze()
        np.atleast_1d(a[0, 0, 0]), np.atleast_2d(a[0, 0]), np.atleast_3d(a[0], a[0, 0], a, 1.5)
        np.broadcast_to(a[:, :1], (5, 2, 3, 4)), np.broadcast_shapes(a.shape, (3, 1))
        np.flip(a), np.flip(a, (0, 2)), np.flipud(a), np.fliplr(a), np.flip(a[0, 0, 0])
        np.rot90(a), np.rot90(a, k), np.rot90(a, -1, (1, 2)), np.rot90(a, 4)
        a.diagonal(), a.diagonal(k, 1, 2), np.diagonal(a, -1, 2, 0), a.diagonal(9), np.diag(a[0], 1)
        np.lib.stride_tricks.sliding_window_view(a, (k, 3), (1, 2))
        np.lib.stride_tricks.sliding_window_view(a[0, 0], 2)
        a.real, a.imag, a.view(), a.view(np.int64), a[0, 0, 0].view(np.uint64)
        np.split(a, 2, -1), np.split(a, [1, k], 1), np.array_split(a, 3, 2), np.array_split(a, 5)
        np.hsplit(a, 3), np.vsplit(a, [1]), np.dsplit(a, 2), np.hsplit(a[0, 0], 2)
        a.shape, a.size, a.ndim, a.nbytes, a.itemsize
        len(a), np.shape(a), np.size(a, 1), np.ndim(2)
        """,
        a=layout(numbers((2, 3, 4))),
        k=2,
    )


def test_as_strided():
    assert_expressions(
        """
        a.strides, a.T.strides, np.rollaxis(a[None], 2), np.rollaxis(a, 0, 2)
        np.lib.stride_tricks.as_strided(a, (2, 3, k, k), a.strides * 2)
        np.lib.stride_tricks.as_strided(a[0], (3, 2), (0, 8), writeable=False)
        """,
        a=numbers((3, 4)),
        k=2,
    )


def test_parts_of_complex_arrays():
    assert_each(
        """
        z.real, z.imag, np.real(z.T), z[0, 0].imag
        z.conj(), z.view(float), z.view(float).view(complex)
        z.real[0] = 5; z.imag[:, ::2] *= 2; z * 2
        part = z.real; z += 1; part + 0
        """,
        z=numbers((2, 3), complex),
    )


def test_joining(layout):
    assert_expressions(
        """
        np.concatenate([a, a[:1]]), np.concatenate((a, n), axis=-1), np.concatenate([a, n], None)
        np.concatenate([a, a], 1, dtype=np.float32), np.concatenate([[0], a[0], (x, 2)])
        np.stack([a, a]), np.stack([a, a], 1), np.stack((a, n), axis=-1), np.stack([x, a[0, 0]])
        np.vstack([a, a[0]]), np.hstack([a, n]), np.hstack([a[0], 1, x]), np.dstack([a, n])
        np.column_stack([a[:, 0], n]), np.append(a, x), np.append(a, n, 0)
        np.concatenate(a), np.stack(a, 1), np.vstack(a), np.hstack(a), np.column_stack(a)
        np.block([[a, n], [n, a]]), np.block([a[0], 1])
        np.r_[0, a[0], 1:3, 0:1:3j], np.c_[a, n[:, 0]]
        np.array([a, n]), np.array([[x, 1], [a[0, 0], True]]), np.array([a[0], [1, 2, 3, x]], "f4")
        np.delete(a, 1), np.delete(a, -k, 1), np.delete(a, [0, 2], 1), np.delete(a, np.s_[::2], 0)
        np.insert(a, 2, x), np.insert(a, -1, n[0], 0), np.insert(a, k, [7, 8, 9], axis=1)
        """,
        a=layout(numbers((3, 4))),
        n=layout(numbers((3, 4), np.int32)),
        x=1.5,
        k=2,
    )


def test_rolling_padding_and_repeating(layout):
    modes = ("constant", "edge", "wrap", "reflect", "symmetric")
    widths = ("1", "(k, 0)", "((0, 1), (2, 1))", "9")
    pads = "\n".join(f"np.pad(a, {w}, '{mode}')" for mode in modes for w in widths)
    assert_expressions(
        f"""
        np.roll(a, 1), np.roll(a, -5, 0), np.roll(a, (k, -1), (0, 1)), np.roll(a, 1, (0, 1))
        np.roll(a, (i[0], i[1]), 1), np.roll(a[:0], 2, 0)
        {pads}
        np.pad(a, 1, constant_values=np.inf), np.pad(a, 2, constant_values=((1, 2), (3, k)))
        np.pad(a[:0], 1, constant_values=4), np.pad(a[:1], 2, mode="reflect"), np.pad(i, (0, i[0]))
        np.tile(a, 2), np.tile(a, (k, 1, 2)), np.tile(a, 1)
        np.tile(a[0], (2, 0)), np.resize(a, (5, 5))
        np.repeat(a, 2), a.repeat(k, axis=0), np.repeat(a, i, 0), np.repeat(a, [1, 0, 2, 1], 1)
        np.repeat(1.5, 3), np.repeat(a, 0, 1)
        """,
        a=layout(numbers((3, 4))),
        i=np.array([2, 7, 0]),
        k=2,
    )


def test_errors():
    assert_each(
        """
        a.reshape(5, -1)
        a.reshape(-1, -1)
        a.reshape(2, 2)
        a.T.reshape(-1, copy=False)
        a.transpose(0, 0)
        a.swapaxes(0, 2)
        a.squeeze(0)
        np.broadcast_to(a, (3, 5))
        np.broadcast_to(a, (2, 3, 4))[0] = 1; 0
        np.lib.stride_tricks.sliding_window_view(a[0], 5)
        np.concatenate([a, a.T])
        np.concatenate([a, a[0]])
        np.concatenate([])
        np.concatenate([a, a], dtype=int)
        np.stack([a, a[:2]])
        np.array([a[0], a[:, 0]])
        np.array([a[0], 1])
        np.split(a, 2)
        np.pad(a, -1)
        np.pad(a[0, 0], -1)
        np.pad(a.astype(np.int8), 1, constant_values=np.array(300))
        np.repeat(a, -1)
        np.repeat(a, [1, 2], 0)
        np.roll(a, 1, 2)
        np.delete(a, 12)
        np.insert(a, 13, 0)
        a.astype(int, casting="safe")
        len(a[0, 0, ...])
        """,
        raises=True,
        a=numbers((3, 4)),
    )
