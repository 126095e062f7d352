import numpy as np
from absl.testing import absltest

import numfuse as nf
from examples.adding_an_op.zero_out_op_2 import zero_out


class ZeroOutTest(absltest.TestCase):
    def test_every_real_dtype(self):
        for dtype in "bhilBHILefd":
            result = zero_out(np.array([5, 4, 3], dtype))
            np.testing.assert_array_equal(result, np.array([5, 0, 0], dtype), strict=True)

    def test_gradient(self):
        def loss(x):
            return np.sum(np.sin(zero_out(x * x)))

        x = np.array([[0.5, 4.0], [3.0, 2.0]])
        np.testing.assert_allclose(nf.grad(loss)(x), [[np.cos(0.25), 0], [0, 0]])
        nf.check_grads(loss, (x,), order=2)

    def test_refuses_complex_numbers(self):
        with self.assertRaisesRegex(TypeError, "'T' is complex128, but must be one of int8, "):
            zero_out([1j])


if __name__ == "__main__":
    absltest.main()
