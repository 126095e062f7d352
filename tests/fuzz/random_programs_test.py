"""Whole random programs behave as they do in NumPy. tools/fuzz.py runs many more of them."""

import hypothesis
import pytest
from hypothesis import strategies as st

from numfuse.loops import pipeline
from tests.support.programs.checking import judge
from tests.support.programs.choices import Choices
from tests.support.programs.families import FAMILIES, generate


@st.composite
def cases(draw, family):
    return generate(Choices(lambda n: draw(st.integers(0, n - 1))), family=family)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
@hypothesis.settings(max_examples=12, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(data=st.data())
def test_programs_behave_as_in_numpy(family, data):
    case = data.draw(cases(family))
    verdict = judge(case)
    assert verdict.status != "failed", f"{case}{verdict.kind}: {verdict.detail}"


def test_programs_compile_and_reach_every_step_of_the_scheduler():
    unreached, statuses = {step.__name__ for step in pipeline.STEPS}, []
    for seed in range(1000):
        case = generate(Choices.seeded(seed))
        verdict = judge(case)
        assert verdict.status != "failed", f"{case}{verdict.kind}: {verdict.detail}"
        statuses.append(verdict.status)
        unreached -= verdict.steps
        if not unreached:
            break
    assert not unreached
    assert statuses.count("exact") > 0.8 * len(statuses)
