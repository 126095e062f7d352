import os

import numpy as np
from absl.testing import absltest

import numfuse as nf
from examples.adding_an_op.cuda_op import add_one


@nf.jit(strict=True, device="cuda")
def doubled_successors(x):
    return 2 * add_one(x[::-1])


class AddOneTest(absltest.TestCase):
    def test_runs_on_the_cpu(self):
        np.testing.assert_array_equal(add_one([5, 4, 2**31 - 1]), np.int32([6, 5, -(2**31)]))

    def test_has_a_gpu_kernel_only_in_a_cuda_build(self):
        loops = doubled_successors.compiler_ir(np.arange(99, dtype=np.int32), stage="loops")
        self.assertEqual("with host()" not in loops, nf.build_info()["cuda"])

    @absltest.skipUnless(os.environ.get("NUMFUSE_TEST_GPU") == "1", "needs a GPU")
    def test_runs_on_the_gpu(self):
        x = np.arange(3_000_001, dtype=np.int32)
        np.testing.assert_array_equal(doubled_successors(x), 2 * (x[::-1] + 1), strict=True)


if __name__ == "__main__":
    absltest.main()
