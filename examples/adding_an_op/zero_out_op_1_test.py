import numpy as np
from absl.testing import absltest

import numfuse as nf
from examples.adding_an_op.zero_out_op_1 import zero_out


class ZeroOutTest(absltest.TestCase):
    def test_keeps_the_first_element(self):
        np.testing.assert_array_equal(
            zero_out([5, 4, 3, 2, 1]), np.int32([5, 0, 0, 0, 0]), strict=True
        )
        self.assertEqual(zero_out([[1, 2], [3, 4]]).tolist(), [[1, 0], [0, 0]])
        self.assertEqual(zero_out([]).shape, (0,))

    def test_refuses_another_dtype(self):
        with self.assertRaisesRegex(TypeError, "ZeroOut: input 'to_zero' is float64"):
            zero_out(np.ones(3))

    def test_runs_in_a_compiled_loop(self):
        @nf.jit(strict=True)
        def first_column(a):
            for i in range(len(a)):
                a[i] = zero_out(a[i])
            return a

        self.assertEqual(first_column(np.int32([[1, 2], [3, 4]])).tolist(), [[1, 0], [3, 0]])


if __name__ == "__main__":
    absltest.main()
