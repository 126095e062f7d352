from absl.testing import absltest

from examples.adding_an_op.fact_op import fact


class FactTest(absltest.TestCase):
    def test_gives_the_string(self):
        self.assertEqual(fact(), "0! == 1")


if __name__ == "__main__":
    absltest.main()
