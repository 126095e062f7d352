import numpy as np
from absl.testing import absltest

from examples.adding_an_op.zero_out_op_2 import zero_out


class ZeroOutTest(absltest.TestCase):
    def test_every_real_dtype(self):
        for dtype in "bhilBHILefd":
            result = zero_out(np.array([5, 4, 3], dtype))
            np.testing.assert_array_equal(result, np.array([5, 0, 0], dtype), strict=True)

    def test_refuses_complex_numbers(self):
        with self.assertRaisesRegex(TypeError, "'T' is complex128, but must be one of int8, "):
            zero_out([1j])


if __name__ == "__main__":
    absltest.main()
