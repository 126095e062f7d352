"""Whole random programs behave as they do in NumPy. tools/fuzz.py runs many more of them."""

import collections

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


# The families that suit the steps which few programs reach.
SUITED = {
    "drop_safe_checks": "tables",
    "split_at_pivots": "tables",
    "keep_both_layouts": "tables",
    "run_in_wavefronts": "tables",
    "pair_ends": "eliminations",
    "multiply_settled_terms": "eliminations",
    "multiply_whole_sums": "eliminations",
    "defer_updates": "eliminations",
    "defer_far_rows": "eliminations",
    "unflatten": "eliminations",
    "rehearse_pivots": "irregular",
    "narrow_integers": "irregular",
    "shorten_segments": "irregular",
    "read_before_scattering": "irregular",
    "multiply_in_blocks": "networks",
    "jam_small_products": "products",
    "jam": "products",
    "reorder": "sweeps",
    "trim_overwritten": "stepping",
    "rotate": "stepping",
    "skew": "stencil",
    "share_rows": "stencil",
    "stop_when_settled": "escapes",
    "scan_masks": "tallies",
}


def test_programs_compile_and_reach_every_step_of_the_scheduler():
    unreached, statuses = {step.__name__ for step in pipeline.STEPS}, []
    families, seeds = {family.__name__: family for family in FAMILIES}, collections.Counter()
    while unreached and len(statuses) < 1000:
        name = next((family for step, family in SUITED.items() if step in unreached), None)
        seeds[name] += 1
        case = generate(Choices.seeded(seeds[name]), family=families.get(name))
        verdict = judge(case)
        assert verdict.status != "failed", f"{case}{verdict.kind}: {verdict.detail}"
        statuses.append(verdict.status)
        unreached -= verdict.steps
    assert not unreached
    assert statuses.count("exact") > 0.8 * len(statuses)
