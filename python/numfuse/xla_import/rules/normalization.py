"""The three batch normalisation ops, which TensorFlow emits."""

from __future__ import annotations

import math
from typing import Any

from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import others
from numfuse.xla_import.shapes import ArrayShape
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import (
    Tensor,
    Translator,
    require_alike,
    require_kind,
    require_shape,
    rule,
    shape_of,
)

_ATTRIBUTES = "epsilon feature_index"


class _Features:
    def __init__(self, t: Translator, i: Instruction, x: Tensor, *statistics: Tensor) -> None:
        self.t, self.x, self.axis = t, x, i.axis("feature_index", x.rank)
        require_kind(x.type, "f")
        require_kind(statistics[0].type, "f")
        for each in statistics:
            require_shape(
                "a statistic", shape_of(each), ArrayShape(statistics[0].type, (x.dims[self.axis],))
            )
        try:
            self.epsilon = float(i.text("epsilon"))
        except ValueError:
            raise i.bad("epsilon", "a number") from None

    def number(self, y: Tensor) -> Term:
        return self.t.number(y).astype(self.x.type.working)

    def spread(self, y: Term) -> Term:
        return self.t.term(self.t.spread(y.value, [self.axis], self.x.dims))

    def total(self, y: Term) -> Term:
        return self.t.term(self.t.reduce(y.value, "add", others(self.x.rank, [self.axis])))

    def averaged(self, total: Term) -> Term:
        return total / math.prod(self.x.dims[k] for k in others(self.x.rank, [self.axis]))

    def deviation(self, variance: Term) -> Term:
        return (variance + self.epsilon).apply("sqrt")

    def centred(self, mean: Term) -> Term:
        return self.number(self.x) - self.spread(mean)

    def normalized(self, scale: Tensor, offset: Tensor, mean: Term, variance: Term) -> Tensor:
        factor = self.spread(self.number(scale) / self.deviation(variance))
        return self.t.tensor(
            self.centred(mean) * factor + self.spread(self.number(offset)), self.x.type
        )


@rule("batch-norm-inference", _ATTRIBUTES)
def inference(
    t: Translator,
    i: Instruction,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
) -> Tensor:
    f = _Features(t, i, x, scale, offset, mean, variance)
    return f.normalized(scale, offset, f.number(mean), f.number(variance))


@rule("batch-norm-training", _ATTRIBUTES)
def training(t: Translator, i: Instruction, x: Tensor, scale: Tensor, offset: Tensor) -> Any:
    f = _Features(t, i, x, scale, offset)
    mean = f.averaged(f.total(f.number(x)))
    variance = f.averaged(f.total(f.centred(mean) * f.centred(mean)))
    statistics = (t.tensor(y, scale.type) for y in (mean, variance))
    return f.normalized(scale, offset, mean, variance), *statistics


@rule("batch-norm-grad", _ATTRIBUTES)
def gradient(
    t: Translator,
    i: Instruction,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    dy: Tensor,
) -> Any:
    f = _Features(t, i, x, scale, mean, variance)
    require_alike(x, dy)
    deviation, given = f.deviation(f.number(variance)), f.number(dy)
    unit = f.centred(f.number(mean)) / f.spread(deviation)
    by_scale, by_offset = f.total(given * unit), f.total(given)
    free = given - f.spread(f.averaged(by_offset)) - unit * f.spread(f.averaged(by_scale))
    by_x = t.tensor(free * f.spread(f.number(scale) / deviation), x.type)
    return by_x, t.tensor(by_scale, scale.type), t.tensor(by_offset, scale.type)
