"""JAX and PyTorch functions as objectives."""

import importlib
import math
import threading

import numpy as np
import pytest

import fobo
from support import BOX, minimize

SPACE = {
    "rate": fobo.Float(0.1, 10, log=True),
    "layers": fobo.Int(1, 3),
    "decay": fobo.Float(0, 1, step=0.5),
    "kind": fobo.Choice(["plain", "scaled"]),
    "scale": fobo.Float(1, 2, when={"kind": "scaled"}),
}


@pytest.fixture(params=["jax", "torch"])
def library(request):
    return getattr(fobo, request.param)


def sphere(x):
    return ((x - 0.3) ** 2).sum()


def compute_loss(p):
    return sum(p["rate"] ** 2 for _ in range(p["layers"])) * p.get("scale", 1) + p["decay"]


def test_derivatives_in_box(library):
    for trial in minimize(library.with_gradient(sphere), BOX, budget=4).study.trials:
        assert trial.gradient == pytest.approx(2 * (trial.params - 0.3), abs=1e-6)
    for trial in minimize(library.with_slope(sphere), BOX, budget=4, jvp=True).study.trials:
        slope = 2 * (trial.params - 0.3) @ trial.direction
        assert trial.outcome.slope == pytest.approx(slope, abs=1e-5)


def test_derivatives_in_mixed_space(library):
    assert fobo.check_gradient(library.with_slope(compute_loss), SPACE, jvp=True)
    for trial in minimize(library.with_gradient(compute_loss), SPACE, budget=6).study.trials:
        p = trial.params
        assert trial.gradient.keys() == p.keys() & {"rate", "scale"}
        expected = 2 * p["rate"] * p["layers"] * p.get("scale", 1)
        assert trial.gradient["rate"] == pytest.approx(expected, rel=1e-5)


def test_objective_may_return_tensors():
    jax, torch = map(importlib.import_module, ["jax", "torch"])
    first = minimize(jax.value_and_grad(sphere), BOX, budget=2, jac=True).study.trials[0]
    assert first.gradient == pytest.approx(2 * (first.params - 0.3))
    tracked = torch.tensor(2.0, requires_grad=True) * 2
    best = minimize(lambda x: (tracked, [tracked, tracked]), BOX, budget=2, jac=True).study.best
    assert (best.value, best.gradient.tolist()) == (4, [4, 4])


def test_slopes_are_right_on_threads(library):
    # Each call stays inside forward mode while an earlier call returns.
    barrier, finished = threading.Barrier(3, timeout=60), threading.Event()

    def objective(x):
        squares = x * x
        assert barrier.wait() == 0 or finished.wait(60)
        return 3 * squares.sum()

    options = {"jvp": True, "workers": 3, "callback": lambda *_: finished.set()}
    for trial in minimize(library.with_slope(objective), BOX, budget=3, **options).study.trials:
        assert trial.outcome.slope == pytest.approx(6 * trial.params @ trial.direction, abs=1e-5)


@pytest.mark.parametrize("constant", [2, 2.0, np.float64(2), math.nan, math.inf])
def test_constant_result(library, constant):
    point = np.ones(2)
    outcome = library.with_gradient(lambda x: constant)(point)
    np.testing.assert_equal([outcome.value, outcome.gradient], [constant, [0, 0]])
    outcome = library.with_slope(lambda x: constant)(point, point)
    np.testing.assert_equal([outcome.value, outcome.slope], [constant, 0])


def test_missing_result_is_rejected(library):
    with pytest.raises(TypeError, match="must return a number, got None"):
        library.with_gradient(lambda x: None)(np.ones(2))


def test_float_choice_is_plain_and_unused_parameter_has_zero_derivative(library):
    def objective(p):
        assert type(p["factor"]) is float
        return p["x"] * {0.1: 1, 0.2: 2}[p["factor"]]

    space = {"x": (0, 1), "unused": (0, 1), "factor": fobo.Choice([0.1, 0.2])}
    assert fobo.check_gradient(library.with_gradient(objective), space)
    for trial in minimize(library.with_gradient(objective), space, budget=3).study.trials:
        assert trial.gradient == {"x": 10 * trial.params["factor"], "unused": 0}


def test_no_active_float(library):
    assert library.with_gradient(lambda p: p["n"])({"n": 3}).value == 3
    assert library.with_slope(lambda p: p["n"])({"n": 3}, {}).value == 3


def test_gradient_ignores_callers_no_grad():
    torch = importlib.import_module("torch")
    for context in torch.no_grad, torch.inference_mode:
        with context():
            outcome = fobo.torch.with_gradient(lambda x: (x * x).sum())(np.ones(2))
        assert outcome.gradient.tolist() == [2, 2]


@pytest.mark.parametrize("jvp", [False, True])
def test_objectives_constraints_and_info(library, jvp):
    def objective(p):
        x, y = p["x"], p["y"]
        constraints = [x - y, fobo.Constraint(x * x, tolerance=9)]
        return fobo.Outcome([x * y, x + y], constraints=constraints, info={"double": 2 * x})

    wrapped = (library.with_slope if jvp else library.with_gradient)(objective)
    space, options = {"x": (1, 2), "y": (1, 2)}, {"objectives": 2, "jvp": jvp}
    check = fobo.check_gradient(wrapped, space, **options)
    assert check.passed
    assert len(check.comparisons) == (4 if jvp else 8)
    [trial] = minimize(wrapped, space, budget=1, **options).study.trials
    assert trial.info == {"double": pytest.approx(2 * trial.params["x"])}
    assert trial.outcome.constraints[1].tolerance == 9


@pytest.mark.parametrize("residual_count", [3, 100])
def test_residuals_and_constraints_of_vector_parameter(library, residual_count):
    times = np.linspace(0, 1, residual_count, dtype=np.float32)
    array = importlib.import_module("torch").tensor if library is fobo.torch else np.array

    def compute_residuals(p):
        return fobo.Residuals(p["w"][0] * array(times) + p["w"][1] ** 2 - p["offset"])

    params = {"offset": 0.5, "w": np.array([2.0, 3.0])}
    residuals = library.with_gradient(compute_residuals)(params).value
    assert residuals.residuals == pytest.approx(2 * times + 8.5)
    assert residuals.jacobian["offset"] == pytest.approx(-np.ones(residual_count))
    assert residuals.jacobian["w"] == pytest.approx(np.column_stack([times, 6 + 0 * times]))

    def constrained(p):
        constraint = fobo.Constraint(compute_residuals(p).residuals)
        return fobo.Outcome(p["w"].sum(), constraints=[constraint])

    space = {"offset": (0, 1), "w": fobo.Float(1, 2, shape=2)}
    assert fobo.check_gradient(library.with_gradient(compute_residuals), space)
    assert fobo.check_gradient(library.with_gradient(constrained), space)
    assert fobo.check_gradient(library.with_slope(constrained), space, jvp=True)
    assert fobo.check_gradient(library.with_slope(compute_residuals), space, jvp=True)


def test_jacobian_of_function_without_second_derivative():
    torch = importlib.import_module("torch")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.numpy()
            return x * x

        @staticmethod
        def backward(context, cotangent):
            return torch.tensor(2 * context.x * cotangent.detach().numpy())

    objective = fobo.torch.with_gradient(
        lambda x: fobo.Residuals(Square.apply(x[0].repeat(50)) + x[0])
    )
    assert objective(np.array([3.0])).value.jacobian.tolist() == [[7]] * 50
