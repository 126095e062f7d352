"""The roofline bounds, and the tables that the manual shows."""

from benchmarks import publish
from benchmarks.bounds import OPERATIONS, Roof
from benchmarks.measure import Measurement
from benchmarks.programs import all_programs, select_programs
from benchmarks.report import Row

ROOF = Roof(operations_per_s=1e9, bytes_per_s=1e9, cache_bytes=2**30)


def test_every_program_has_a_bound():
    assert set(OPERATIONS) == {program.name for program in all_programs()}
    assert all(ROOF.seconds(program, "tiny") > 0 for program in all_programs())


def test_a_matrix_that_no_cache_holds_is_read_in_every_step():
    [program] = select_programs(["top_singular_vector"])
    matrix, vector, steps = program.arguments("tiny")
    seconds = ROOF._replace(cache_bytes=0).seconds(program, "tiny")
    assert seconds == steps * (matrix.nbytes + vector.nbytes) / 1e9


def test_a_loss_is_shown_in_bold():
    def row(ours):
        times = {"numpy": 0.1, "numfuse": ours, "numba": 0.002}
        return Row("discrete", "crc32", {t: Measurement("ok", "", 1, s) for t, s in times.items()})

    runs = {"small": [row(0.004)], "medium": [row(0.001)]}
    *_, line = publish.program_table(runs, ROOF)
    assert line == "| discrete/`crc32` | 100 | 1 | 2 | 0.48 | **0.50x** | 2.00x |"
    assert list(publish.family_table(runs))[-1] == "| all | 0.50x | 2.00x | 100.00x |"
