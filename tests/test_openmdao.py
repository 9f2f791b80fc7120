"""`FoboDriver` beside OpenMDAO's SLSQP driver."""

import numpy as np
import openmdao.api as om
import pytest
from openmdao.test_suite.components.sellar_feature import SellarMDA
from openmdao.test_suite.test_examples.beam_optimization.beam_group import BeamGroup

from fobo.openmdao import FoboDriver


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_driver(model, driver):
    problem = om.Problem(model, driver, reports=False)
    problem.setup()
    problem.set_solver_print(-1)
    problem.run_driver()
    return problem


def run_both_drivers(create_model, **options):
    """Returns the problems that fobo and SLSQP solved."""
    slsqp = om.ScipyOptimizeDriver(optimizer="SLSQP", tol=1e-9, disp=False)
    problems = [run_driver(create_model(), d) for d in (FoboDriver(seed=0, **options), slsqp)]
    assert all(problem.driver.result.success for problem in problems)
    return problems


def create_sellar():
    model = SellarMDA()
    model.add_design_var("x", lower=0, upper=10)
    model.add_design_var("z", lower=0, upper=10)
    model.add_objective("obj")
    model.add_constraint("con1", upper=0)
    model.add_constraint("con2", upper=0)
    model.approx_totals()
    return model


def test_sellar_matches_slsqp():
    actual, expected = run_both_drivers(create_sellar, tol=1e-8, budget=60)
    assert actual["obj"] == pytest.approx(3.18339395, rel=1e-4)
    assert actual["z"] == pytest.approx(expected["z"], abs=1e-3)
    assert actual["obj"] == pytest.approx(actual.driver.fobo_result.fun)
    assert actual.driver.fobo_result.ending == "converged"


def test_beam_matches_slsqp():
    actual, expected = run_both_drivers(
        lambda: BeamGroup(E=1.0, L=1.0, b=0.1, volume=0.01, num_elements=10), budget=50
    )
    assert actual["volume_comp.volume"] == pytest.approx(0.01, rel=1e-4)
    assert actual["h"] == pytest.approx(expected["h"], rel=1e-2)


@pytest.mark.parametrize("is_linear", [False, True])
def test_scaling_units_indices_and_constraint_kinds(is_linear):
    def create_model():
        model = om.Group()
        equations = ["f = -sum((x - 2)**2) - y**2", "total = sum(x) + y + 1", "square = x * x"]
        variables = {"x": {"val": np.ones(3), "units": "m"}, "total": {"units": "m"}}
        component = om.ExecComp(equations, square=np.ones(3), **variables)
        model.add_subsystem("component", component, promotes=["*"])
        model.set_input_defaults("x", np.ones(3), units="m")
        model.add_design_var("x", lower=[0, 50], upper=300, indices=[0, 2], units="cm", ref=100)
        model.add_design_var("y", adder=3)
        model.add_objective("f", scaler=-2)
        model.add_constraint("total", equals=400, units="cm", linear=is_linear, ref=100)
        model.add_constraint("square", lower=0.1, upper=[9, 9, 1.44], scaler=5)
        return model

    problem = run_driver(create_model(), FoboDriver(gtol=1e-6, budget=60, seed=0))
    assert problem.driver.result.success
    # The limit on `square` holds x[2] at 1.2. Then x[0] + y = 0.8, and x[0] - 2 = y.
    assert [*problem["x"], *problem["y"]] == pytest.approx([1.4, 1, 1.2, -0.6], abs=1e-3)
    points = [trial.params for trial in problem.driver.fobo_result.study.trials]
    totals = np.array([point["x"].sum() / 100 + point["y"][0] for point in points])
    assert np.allclose(totals, 2) == is_linear


class SquareRoot(om.ImplicitComponent):
    """Solves y² = x, and fails in the given way where x < 1."""

    def __init__(self, failure):
        super().__init__()
        self.failure = failure

    def setup(self):
        self.add_input("x")
        self.add_output("y")
        self.declare_partials("y", ["x", "y"])
        self.nonlinear_solver = om.NewtonSolver(solve_subsystems=False, maxiter=10)
        self.linear_solver = om.DirectSolver()

    def apply_nonlinear(self, inputs, outputs, residuals):
        residuals["y"] = outputs["y"] ** 2 - inputs["x"]
        if inputs["x"] < 1 and self.failure == "nan":
            residuals["y"] = np.nan
        elif inputs["x"] < 1 and self.failure == "no root":
            residuals["y"] = outputs["y"] ** 2 + 2
        elif inputs["x"] < 1 and self.failure != "singular":
            raise self.failure("no solution")

    def linearize(self, inputs, outputs, partials):
        is_singular = inputs["x"] < 1 and self.failure == "singular"
        partials["y", "x"], partials["y", "y"] = -1, 0 if is_singular else 2 * outputs["y"]


def create_failing_model(failure, x0, upper=5):
    model = om.Group()
    model.add_subsystem("root", SquareRoot(failure), promotes=["*"])
    model.add_subsystem("cost", om.ExecComp("f = (y - 1.5)**2"), promotes=["*"])
    model.set_input_defaults("x", x0)
    model.add_design_var("x", lower=-5, upper=upper)
    model.add_objective("f")
    return model


@pytest.mark.parametrize(
    ("failure", "x0"),
    [
        (om.AnalysisError, 4.0),
        (om.AnalysisError, 0.0),
        ("nan", 4.0),
        ("singular", 4.0),
        ("no root", 4.0),
    ],
)
def test_failed_analysis_is_failed_trial(failure, x0):
    problem = run_driver(create_failing_model(failure, x0), FoboDriver(budget=30, seed=0))
    assert problem.driver.result.success
    assert problem["x"] == pytest.approx(2.25, abs=1e-3)
    trials = problem.driver.fobo_result.study.trials
    assert [t.state == "failed" for t in trials] == [t.params["x"][0] < 1 for t in trials]
    assert any(trial.state == "failed" for trial in trials)


def test_failure_of_every_analysis_is_reported(capsys):
    problem = run_driver(create_failing_model(om.AnalysisError, 0.0, upper=0.5), FoboDriver())
    assert not problem.driver.result.success
    assert "no solution" in capsys.readouterr().out


def test_programming_error_ends_run():
    with pytest.raises(KeyError):
        run_driver(create_failing_model(KeyError, 0.0), FoboDriver())


def test_recorder_and_values_only():
    driver = FoboDriver(maxiter=5, use_gradients=False, seed=0)
    driver.add_recorder(om.SqliteRecorder("cases.sql", record_viewer_data=False))
    problem = run_driver(create_sellar(), driver)
    problem.cleanup()
    cases = om.CaseReader(problem.get_outputs_dir() / "cases.sql").get_cases("driver")
    values = [trial.value for trial in driver.fobo_result.study.trials]
    assert [case["obj"][0] for case in cases] == pytest.approx([*values, driver.fobo_result.fun])
    assert driver.result.deriv_evals == 0
