"""A jitted function can stand wherever the plain one could."""

import asyncio
import copy
import functools
import inspect
import pickle
import warnings

import numpy as np
import pytest

import numfuse as nf
from numfuse.backends.cpu import entry
from numfuse.frontend import tracer
from tests.support.processes import output_of, write_script

X = np.arange(5.0)


def plain(x: np.ndarray, k: float = 2.0, *, shift=1) -> np.ndarray:
    """Scales and shifts."""
    return x * k + shift


@nf.jit(strict=True)
def decorated(x):
    return x + 1


def test_it_keeps_name_docstring_and_signature():
    f = nf.jit(plain)
    assert (f.__name__, f.__qualname__, f.__module__) == ("plain", "plain", __name__)
    assert f.__doc__ == "Scales and shifts."
    assert f.__wrapped__ is plain
    assert inspect.signature(f) == inspect.signature(plain)
    assert inspect.getsource(f) == inspect.getsource(plain)


def test_each_way_of_passing_arguments():
    f = nf.jit(strict=True)(plain)
    assert f(X)[1] == 3
    assert f(X, 3.0)[1] == 4
    assert f(shift=5, x=X)[1] == 7
    assert f.stats().compiled_calls == 3


def test_a_call_that_does_not_fit_raises_as_in_python():
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="plain"):
        nf.jit(plain)(X, 1, 2, 3)


def test_methods_of_every_kind():
    class Scaler:
        factor = 3.0

        @nf.jit(strict=True)
        def method(self, x):
            return x * self.factor

        @classmethod
        @nf.jit(strict=True)
        def inner_class(cls, x):
            return x * cls.factor

        @nf.jit(strict=True)
        @classmethod
        def outer_class(cls, x):
            return x * cls.factor

        @staticmethod
        @nf.jit(strict=True)
        def inner_static(x):
            return x * 3

        @nf.jit(strict=True)
        @staticmethod
        def outer_static(x):
            return x * 3

    for name in ("method", "inner_class", "outer_class", "inner_static", "outer_static"):
        method = getattr(Scaler(), name)
        assert method(X)[2] == 6
        assert method.stats().compiled_calls == 1
    assert Scaler.method(Scaler(), X)[2] == 6


def test_jitting_twice_or_through_another_decorator_shares_no_state():
    first = nf.jit(plain, strict=True)
    first(X)
    wrapper = functools.wraps(first)(lambda x: first(x) + 1)
    again, outer = nf.jit(first, strict=True), nf.jit(wrapper, strict=True)
    assert again.__wrapped__ is plain
    assert outer(X)[0] == 2
    assert (again.stats().compiles, outer.stats().compiles, first.stats().compiles) == (0, 1, 1)


def test_pickling_by_name_and_by_parts():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert copy.deepcopy(decorated) is decorated
    twin = pickle.loads(pickle.dumps(nf.jit(plain, strict=True)))
    assert twin.__wrapped__ is plain
    assert twin(X)[1] == 3
    assert twin.stats().compiled_calls == 1


def test_a_function_of_the_main_module_pickles_for_any_other_process(tmp_path):
    pytest.importorskip("cloudpickle")
    sender = """
        import pickle, sys, cloudpickle
        OFFSET = 2
        @nf.jit(strict=True)
        def power(x, n=3):
            return x * power(x, n - 1) if n else x * 0 + OFFSET
        assert pickle.loads(pickle.dumps(power)) is power
        open(sys.argv[1], "wb").write(cloudpickle.dumps(power))
    """
    receiver = """
        import pickle, sys
        f = pickle.load(open(sys.argv[1], "rb"))
        print(f(np.arange(3)), f.__qualname__, f.stats().compiled_calls)
    """
    output_of(write_script(tmp_path / "sender.py", sender), tmp_path / "f")
    printed = output_of(write_script(tmp_path / "receiver.py", receiver), tmp_path / "f")
    assert printed == "[ 0  2 16] power 1"


def test_generators_and_coroutines_run_unchanged():
    def generator(x):
        yield x + 1

    async def coroutine(x):
        return x + 2

    with warnings.catch_warnings(action="error"):
        assert next(nf.jit(generator)(X))[0] == 1
        assert asyncio.run(nf.jit(coroutine)(X))[0] == 2
    assert inspect.isgeneratorfunction(nf.jit(generator))
    assert inspect.iscoroutinefunction(nf.jit(coroutine))
    for function in (generator, coroutine):
        with pytest.raises(nf.UncompilableError):
            nf.jit(function, strict=True)(X)


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_other_callables_keep_their_meaning():
    class Doubler:
        def __call__(self, x):
            return x * 2

    assert nf.jit(Doubler())(X)[1] == 2
    assert nf.jit(functools.partial(plain, k=5.0))(X)[1] == 6
    assert nf.jit(np.sum)(X) == 10
    assert nf.jit(repr)(3) == "3"
    assert nf.jit(dict)(a=1) == {"a": 1}


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="'tpu'.*'cpu' or 'cuda'"):
        nf.jit(device="tpu")
    with pytest.raises(TypeError, match="by keyword"):
        nf.jit(True)


def test_strict_raises_before_anything_runs(capsys):
    @nf.jit(strict=True)
    def chatty(x):
        x += 1
        print(x)

    x = np.zeros(2)
    for _ in range(2):
        with pytest.raises(nf.UncompilableError, match=r"print\(x\)"):
            chatty(x)
    assert not x.any()
    assert not capsys.readouterr().out


def test_a_function_in_which_nothing_compiles_warns_once_with_the_reason():
    f = nf.jit(lambda x: repr(x))
    with pytest.warns(nf.FallbackWarning, match="repr") as caught:
        assert [f(X), f(X), f(X > 0)] == [repr(X), repr(X), repr(X > 0)]
    assert [warning.filename for warning in caught] == [__file__]
    assert f.stats().compiles == 0


@pytest.mark.parametrize(("module", "name"), [(entry, "generate"), (tracer, "_trace")])
def test_a_fault_in_the_compiler_gives_one_warning_and_the_right_result(monkeypatch, module, name):
    def bump(x):
        x += 1

    attempts = []
    monkeypatch.setattr(module, name, lambda *_: attempts.append(1) or 1 / 0)
    f, x = nf.jit(bump), np.zeros(3)
    with pytest.warns(nf.FallbackWarning, match="ZeroDivisionError") as caught:
        for n in (3, 3, 2):
            f(x[:n])
        f(np.zeros(3, int))
    assert (len(caught), len(attempts), x.tolist()) == (1, 2, [3, 3, 2])
    with pytest.raises(ZeroDivisionError):
        nf.jit(bump, strict=True)(x)


def test_importing_leaves_the_compiler_alone():
    check = "import sys, numfuse; print(*sorted(sys.modules))"
    heavy = {"llvmlite.binding", "absl", "numfuse.frontend", "numfuse.backends"}
    assert not heavy.intersection(output_of("-c", check).split())


def test_a_warning_starts_with_numpys_text():
    def ratio(x):
        return np.exp(x) + x / x, 1 / x

    with pytest.warns(RuntimeWarning) as given:
        nf.jit(ratio, strict=True)(np.array([0.0, 1000.0]))
    assert [str(each.message).partition(" or elsewhere in ")[0] for each in given] == [
        "divide by zero encountered in divide",
        "overflow encountered in exp",
        "invalid value encountered in divide",
    ]
