import subprocess
from pathlib import Path

from absl.testing import absltest


class AttrExamplesTest(absltest.TestCase):
    def test_prints_the_registry(self):
        lines = subprocess.check_output(Path(__file__).with_name("attr_examples"), text=True)
        self.assertContainsInOrder(
            [
                "EnumExample() -> ()\n  e: {'apple', 'orange'}\n",
                "  a: list({int32, float32}) >= 3\n",
                "  sh: shape = [1, 2]\n",
                "  te: tensor = { dtype: int32 tensor_shape: [] int_val: 5 }\n",
                "SameListInputExample(in: N * T) -> (out: T)\n",
            ],
            lines,
        )


if __name__ == "__main__":
    absltest.main()
