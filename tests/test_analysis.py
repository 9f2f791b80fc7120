"""A study's model, recommendation, Pareto front and convergence."""

import html

import numpy as np
import pytest

import fobo
from support import BOX, maximize, minimize, sphere


def test_predictions_and_importances_use_original_units():
    def gain(p):
        return 100 * np.log10(p["z"]) + p["a"]

    space = {"z": fobo.Float(1, 100, log=True), "a": fobo.Float(0, 1)}
    study = maximize(gain, space, budget=20, method="sobol").study
    model = study.model()
    one = model.predict({"z": 10, "a": 0.5})
    assert one.low < one.value < one.high
    assert one.value == pytest.approx(100.5, rel=0.05)
    assert model.predict([[10, 0.5], [20, 0]]).value[0] == pytest.approx(one.value)
    assert model.importances()["z"] > 0.9
    left_out = model.leave_one_out()
    assert all(left_out[t.number].value == pytest.approx(t.value, abs=20) for t in study.trials)


def test_an_empty_study_has_no_model():
    study = fobo.Study(BOX)
    assert (study.best, study.recommendation, study.pareto_front) == (None, None, [])
    with pytest.raises(ValueError, match="needs a complete trial"):
        study.model()


def test_recommendation_discounts_a_noisy_best_value():
    study = fobo.Study([(-1, 1)], seed=0)
    for x in np.linspace(-1, 1, 21):
        study.add([x], x**2, error=0.05)
    outlier = study.add([0.9], -1.0, error=2.0)
    recommended = study.recommendation
    assert study.best.number == outlier.number
    assert abs(recommended.params[0]) < 0.25
    assert recommended.low < recommended.trial.value < recommended.high


def test_the_front_and_its_hypervolume():
    study = fobo.Study(BOX, goals=["minimize", "maximize"])
    for x, values in enumerate([(1, 1), (2, 3), (3, 2)]):
        study.add([x / 2, 0], values, gradient=[[1, 0], None])
    assert [trial.values for trial in study.pareto_front] == [(1, 1), (2, 3)]
    assert study.hypervolume([4, 0]) == 1 + 2 * 3
    with pytest.raises(ValueError, match="each of 2 objectives"):
        study.add([0, 1], 1.0)


def test_the_result_of_several_objectives_is_the_front():
    def two(x):
        return np.array([sphere(x), sphere(-x)]), 2 * np.array([x - 0.3, x + 0.3])

    result = minimize(two, BOX, budget=12, objectives=2, jac=True)
    assert len(result.x) == len(result.study.pareto_front) > 1
    assert result.fun.tolist() == [two(x)[0].tolist() for x in result.x]


def test_wrong_gradients_give_one_warning():
    with pytest.warns(RuntimeWarning, match="gradient") as caught:
        result = minimize(sphere, BOX, budget=30, jac=lambda x: 0.3 - x)
    assert len(caught) == 1
    assert result.study.believes_gradients is False


def test_the_report_is_written_and_shows_in_a_notebook(tmp_path):
    page = minimize(sphere, BOX, budget=8).study.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    assert html.unescape(page._repr_html_().split('srcdoc="')[1].split('"')[0]) == page


def test_advantage_separates_the_model_from_random_search():
    study = minimize(sphere, BOX, budget=80).study
    advantage = study.advantage()
    assert advantage.trials == 80
    assert advantage.speedup.median > 2
    assert advantage.chance > 0.75
    # The best of n uniform points has a median of 4/π · (1 − 2^(−1/n)) on this function.
    assert (
        advantage.random_best.low <= 4 / np.pi * (1 - 0.5 ** (1 / 80)) <= advantage.random_best.high
    )
    assert "random search" in str(advantage)
    assert minimize(sphere, BOX, budget=80, method="sobol").study.advantage().verdict == "no-model"
