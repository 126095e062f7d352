"""The calling conventions, and how derivatives compose with `jit` and with each other."""

import collections
import dataclasses
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numfuse as nf

X, V = np.array([0.3, -0.7, 1.1]), np.array([1.0, 2.0, -1.0])
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Model:
    weights: np.ndarray
    bias: float
    name: str = "model"

    def loss(self, x):
        return np.sum((self.weights * x + self.bias) ** 2)


def cubes(x, scale=1.0):
    return scale * np.sum(x**3)


@nf.grad
def decorated(x):
    return x * x


def test_gradients_have_the_structure_and_types_of_the_arguments():
    def loss(tree, unused):
        model, pair = tree["model"], tree["rest"][0]
        return model.loss(pair.a) + pair.b * tree["rest"][1]

    tree = {"model": Model(X, 0.5), "rest": [Pair(V.astype("f"), np.float32(2)), np.array(3.0)]}
    found, zeros = nf.grad(loss, (0, 1))(tree, np.ones((2, 3), order="F"))
    residual = 2 * (X * V + 0.5)
    assert type(found["model"]) is Model and found["model"].name == "model"
    assert_allclose(found["model"].weights, residual * V)
    assert type(found["model"].bias) is float
    assert found["model"].bias == pytest.approx(residual.sum())
    pair, last = found["rest"]
    assert type(found["rest"]) is list and type(pair) is Pair and pair.a.dtype == np.float32
    assert_allclose(pair.a, residual * X, 1e-6)
    assert type(pair.b) is np.float32 and pair.b == 3
    assert type(last) is np.ndarray and last == 2
    assert_array_equal(zeros, np.zeros((2, 3)))


def test_parameters_in_an_ordered_dict():
    def loss(p, scales):
        return np.sum(p["w"] * p.get("b")) + sum(scales[k] * np.sum(x) for k, x in p.items())

    @nf.jit(strict=True)
    def descend(p, scales):
        for _ in range(3):
            g = nf.grad(loss)(p, scales)
            p = collections.OrderedDict((k, p[k] - 0.5 * g[k]) for k in p)
        scales["last"] = p.copy()
        return p

    p, scales = collections.OrderedDict(w=X, b=V), collections.OrderedDict(w=1.0, b=2.0)
    for order in (["w", "b"], ["b", "w"]):
        found = nf.grad(loss)(p, scales)
        assert type(found) is collections.OrderedDict and list(found) == order
        assert_allclose([found["w"], found["b"]], [V + 1, X + 2])
        p.move_to_end("w")
    want, got = descend.__wrapped__(p, scales.copy()), descend(p, scales)
    assert list(scales) == ["w", "b", "last"] and descend.stats().compiled_calls == 1
    for each in got, scales["last"]:
        assert type(each) is collections.OrderedDict and list(each) == list(want)
        assert_allclose(list(each.values()), list(want.values()))


def test_replacing_the_fields_of_a_dataclass():
    def loss(model):
        for _ in range(2):
            model = dataclasses.replace(model, weights=model.weights * model.bias)
        return model.weights.sum()

    found = nf.grad(loss)(Model(X, 3.0))
    assert_allclose([*found.weights, found.bias], [9, 9, 9, 6 * X.sum()])
    assert_allclose(nf.grad(lambda b, m: loss(dataclasses.replace(m, bias=b)))(2.0, found), 108)


def test_replacing_leaves_out_a_field_that_is_not_initialised():
    @dataclasses.dataclass(init=False)
    class Counter:
        step: float
        total: float = dataclasses.field(init=False)

        def __init__(self, step, total=5.0):
            self.step, self.total = step, total

    fresh = nf.jit(lambda c: dataclasses.replace(c, step=2.0).total, strict=True)
    assert fresh(Counter(1.0, 9.0)) == 5
    with pytest.raises(nf.UncompilableError, match="init=False"):
        nf.jit(lambda c: dataclasses.replace(c, total=2.0), strict=True)(Counter(1.0))


def test_argnums_keywords_and_aux():
    def loss(n, x, *, power):
        y = x[:n] ** power
        return y.sum(), {"y": y, "count": n + 1, "text": "done", "large": y[y > 0.1]}

    (value, aux), gradient = nf.value_and_grad(loss, -1, has_aux=True)(2, X, power=2)
    assert value == pytest.approx(0.58) and (aux["count"], aux["text"]) == (3, "done")
    assert_allclose(aux["y"], [0.09, 0.49])
    assert_allclose(aux["large"], [0.49])
    assert_allclose(gradient, [0.6, -1.4, 0])
    (gradient,), aux = nf.grad(loss, [1], has_aux=True)(2, X, power=2)
    assert_allclose(gradient, [0.6, -1.4, 0])
    assert aux["count"] == 3


def test_sizes_and_layouts_may_change_between_calls():
    def loss(x, steps):
        for _ in range(steps):
            x[1:] += 0.5 * x[:-1] ** 2
        return x.sum()

    def by_hand(x, steps):
        states = [x.copy()]
        for _ in range(steps):
            states.append(states[-1] + 0.5 * np.r_[0, states[-1][:-1] ** 2])
        g = np.ones(len(x))
        for state in states[-2::-1]:
            g[:-1] += g[1:] * state[:-1]
        return g

    gradient, data = nf.grad(loss), np.linspace(-0.3, 0.3, 40)
    calls = [(data[:5], 2), (data[:9], 3), (data[:30], 0), (data[:2], 4), (data[::-3], 2)]
    for x, steps in calls:
        assert_allclose(gradient(x, steps), by_hand(x, steps))
    assert gradient.stats().fallback_calls == 0


def test_writes_to_arguments_act_on_copies_and_other_writes_happen_once():
    class Counter:
        calls, last = 0, None

    counter, work = Counter(), np.zeros(3)

    def loss(x, state, options):
        x *= 2
        state += x
        options["scale"][0] += 1
        options["seen"] = True
        work[:] += state
        counter.calls += 1
        counter.last = x + 1
        return (work * x).sum() * options["scale"][0], state

    x, state, options = X.copy(), np.ones(3), {"scale": np.ones(1), "seen": False}
    gradient, aux = nf.grad(loss, has_aux=True)(x, state, options)
    assert_allclose(gradient, 2 * (2 + 8 * X))
    assert_array_equal([x, state], [X, np.ones(3)])
    assert options["scale"] == 1 and options["seen"] is False
    assert_allclose([aux, work, counter.last], [1 + 2 * X] * 3)
    assert counter.calls == 1


def test_read_only_and_repeated_arguments():
    def loss(a, b):
        a[0] *= a[0]
        return a @ b

    x = X.copy()
    x.flags.writeable = False
    assert_allclose(nf.grad(loss)(x, x), [2 * X[0] ** 2, X[1], X[2]])


def test_closures_are_read_afresh_and_new_wrappers_compile_nothing():
    def make(target, weight):
        return lambda x: weight * np.sum((x - target) ** 2)

    for weight in (1.0, 2.0, 3.0):
        gradient = nf.grad(make(weight * V, weight))
        assert_allclose(gradient(X), 2 * weight * (X - weight * V))
    assert gradient.stats().compiles == 1 and gradient.stats().compiled_calls == 3


def test_methods_partials_and_ufuncs():
    model = Model(V, 0.0)
    assert_allclose(nf.grad(model.loss)(X), 2 * V * V * X)
    assert_allclose(nf.grad(functools.partial(cubes, scale=2.0))(X), 6 * X**2)
    assert nf.grad(np.sin)(0.5) == pytest.approx(np.cos(0.5))

    class Energy:
        force = nf.grad(lambda self, x: self.k * x * x, 1)
        k = 3.0

    assert Energy().force(2.0) == 12


def test_gradient_functions_pickle():
    assert_allclose(pickle.loads(pickle.dumps(nf.value_and_grad(cubes)))(X)[1], 3 * X**2)
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_composition_with_jit():
    assert_allclose(nf.grad(nf.jit(cubes))(X), 3 * X**2)
    assert_allclose(nf.jit(nf.grad(cubes), strict=True)(X), 3 * X**2)
    outside = nf.value_and_grad(cubes)

    def descend(x, steps):
        losses = []
        for _ in range(steps):
            value, gradient = outside(x)
            x = x - 0.01 * (gradient + nf.grad(lambda y: np.sum(y * x))(x))  # noqa: B023
            losses.append(value)
        return x, np.array(losses)

    x = X
    for _ in range(50):
        x = x - 0.01 * (3 * x**2 + x)
    jitted = nf.jit(descend, strict=True)
    assert_allclose(jitted(X, 50)[0], x)
    assert jitted.stats().compiled_calls == 1


def test_higher_derivatives():
    assert nf.grad(nf.grad(nf.grad(lambda x: x**5)))(2.0) == pytest.approx(240)
    assert_allclose(nf.jvp(nf.grad(cubes), (X,), (V,))[1], 6 * X * V)
    assert_allclose(nf.grad(lambda x: nf.jvp(cubes, (x,), (V,))[1])(X), 6 * X * V)
    assert_allclose(nf.grad(lambda x: nf.grad(cubes)(x) @ V)(X), 6 * X * V)


def test_an_inner_derivative_does_not_see_the_outer_variable():
    assert nf.grad(lambda x: x * nf.grad(lambda y: x + y)(x))(1.0) == 1
    assert nf.grad(lambda x: x * nf.grad(lambda y: x * y)(2.0))(3.0) == 6


def test_a_hessian_is_right_where_the_cotangents_vanish():
    def loss(x):
        return np.sum(np.where(x > -1, np.sin(x) ** 2, 0)[1:])

    assert_allclose(nf.jvp(nf.grad(loss), (np.zeros(3),), (V,))[1], [0, 4, -2])


def test_vjp_keeps_what_it_saw():
    x, weights = X.copy(), V.copy()
    value, pullback, aux = nf.vjp(lambda x: ({"y": weights * x**2, "n": 3}, 7), x, has_aux=True)
    x[:], weights[:] = 0, 0
    assert_allclose(value["y"], V * X**2)
    assert (value["n"], aux) == (3, 7)
    for cotangent in (np.ones(3), V):
        (found,) = pullback({"y": cotangent, "n": 0})
        assert_allclose(found, 2 * V * X * cotangent)


def test_vjp_inside_compiled_code():
    @nf.jit(strict=True)
    def jacobian(x):
        _, pullback = nf.vjp(lambda x: np.cumsum(x * x), x)
        return np.array([pullback(row)[0] for row in np.eye(len(x))])

    assert_allclose(jacobian(X), np.tril(np.ones((3, 3))) * 2 * X)


def test_complex_cotangents_follow_jax():
    assert nf.grad(lambda z: z.real**2 + z.imag**2)(3 + 4j) == 6 - 8j
    assert nf.vjp(lambda z: z * z, 1 + 2j)[1](1j) == (2j * (1 + 2j),)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_random_draws_are_constants_and_happen_once(make):
    def loss(p, rng):
        return np.sum(rng.normal(p[0], p[1], 4) ** 2) + rng.uniform(0, p[0])

    rng, twin = make(3), make(3)
    z, u = twin.standard_normal(4), twin.random()
    value, gradient = nf.value_and_grad(loss)(np.array([0.5, 2.0]), rng)
    assert value == pytest.approx(loss([0.5, 2.0], make(3)))
    assert_allclose(gradient, [2 * np.sum(0.5 + 2 * z) + u, 2 * np.sum((0.5 + 2 * z) * z)])
    assert rng.random() == twin.random()


def test_an_attribute_that_hides_one_of_its_dataclass_is_kept():
    @dataclasses.dataclass
    class Spring:
        k: float
        scale = 1.0

        @property
        def energy(self):
            return self.k * self.scale

    gradient, spring = nf.value_and_grad(lambda p: p.energy), Spring(2.0)
    assert gradient(spring) == (2.0, Spring(1.0))
    assert gradient(spring) == (2.0, Spring(1.0)) and gradient.stats().compiles <= 1
    spring.scale = 5.0
    assert gradient(spring) == (10.0, Spring(5.0))


def test_a_size_of_one_that_changes_the_order_of_a_join():
    def loss(a, b):
        return np.sum(np.concatenate([a.T, b[:, len(a) :]], 1) ** 2)

    for n, k in ((2, 5), (3, 7), (4, 5), (5, 6)):
        a, b = np.ones((n, 9)), np.full((9, k), 3.0)
        assert_array_equal(nf.grad(loss, 1)(a, b), 2 * b * (np.arange(k) >= n))
