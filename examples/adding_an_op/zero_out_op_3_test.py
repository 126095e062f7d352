from absl.testing import absltest

from examples.adding_an_op import zero_out_op_1, zero_out_op_2
from examples.adding_an_op.zero_out_op_3 import zero_out


class ZeroOutTest(absltest.TestCase):
    def test_preserve_index(self):
        self.assertEqual(zero_out([5, 4, 3, 2, 1]).tolist(), [5, 0, 0, 0, 0])
        self.assertEqual(zero_out([5, 4, 3, 2, 1], preserve_index=3).tolist(), [0, 0, 0, 2, 0])

    def test_a_negative_index_is_refused_when_the_kernel_is_made(self):
        with self.assertRaisesRegex(ValueError, "ZeroOut: need preserve_index >= 0, got -1"):
            zero_out([5, 4], preserve_index=-1)

    def test_an_index_past_the_end_is_refused_when_it_runs(self):
        with self.assertRaisesRegex(ValueError, "ZeroOut: preserve_index 17 is out of range"):
            zero_out([5, 4], preserve_index=17)

    def test_each_library_has_its_own_zero_out(self):
        self.assertEqual(zero_out_op_1.zero_out([5, 4]).tolist(), [5, 0])
        self.assertEqual(zero_out_op_2.zero_out([0.5, 4]).tolist(), [0.5, 0])
        self.assertEqual(zero_out([5, 4], 1).tolist(), [0, 4])


if __name__ == "__main__":
    absltest.main()
