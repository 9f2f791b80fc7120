"""The report's charts as matplotlib figures."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import fobo
from support import BOX, minimize

matplotlib.use("agg")

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def build_study(values, **options):
    study = fobo.Study(BOX, method="sobol", seed=0, **options)
    for value in values:
        study.tell(study.ask(), value)
    return study


def get_points(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_xydata().tolist()


def test_history_holds_each_value_and_the_best_so_far():
    (axes,) = build_study([3, 5, np.nan, 2]).plot("history").axes
    assert get_points(axes, "exploration") == [[0, 3], [1, 5], [3, 2]]
    assert get_points(axes, "best so far") == [[0, 3], [3, 3], [3, 2], [3, 2]]
    assert get_points(axes, "failed") == [[2, axes.get_ylim()[1]]]


def test_outlier_keeps_its_value_and_is_marked_at_the_edge():
    (axes,) = build_study([1, 2, 3, 4, 1e50]).plot("history").axes
    assert get_points(axes, "exploration")[-1] == [4, 1e50]
    assert axes.get_ylim()[1] < 5
    assert get_points(axes, "_edge") == [[4, axes.get_ylim()[1]]]


@pytest.mark.parametrize("values", [[], [0], [7, 7], [-1e-6, -1, -1e3], [1e-9, 1, 2, 1e308]])
def test_degenerate_history_is_drawn(values):
    figure = build_study(values).plot("history")
    figure.draw_without_rendering()
    low, high = figure.axes[0].get_ylim()
    assert all(low < value < high for value in values[:3])


def test_each_chart_of_the_report_has_a_figure():
    def compute_residuals(x):
        return fobo.Residuals([x[0] - 0.3, 2 * x[1], 1])

    study = minimize(compute_residuals, BOX, method="hbo", budget=24).study
    with pytest.raises(ValueError, match=r"must be one of history, .* got \"pie\"") as error:
        study.plot("pie")
    kinds = str(error.value).split("one of ")[1].split(", ")[:-1]
    missing = ["curves", "early-values", "front", "warm-start"]
    figures = [study.plot(kind) for kind in kinds if kind not in missing]
    assert sum(len(figure.axes) for figure in figures) == study.report().count("<figure")
    with pytest.raises(ValueError, match="needs several objectives"):
        study.plot("front")


def test_importances_equal_the_models():
    study = minimize(lambda x: x[0] + 2 * x[1], BOX, method="sobol", budget=12).study
    (axes,) = study.plot("importances").axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    lengths = [path.vertices[:, 0].max() for path in axes.collections[0].get_paths()]
    assert dict(zip(names, lengths, strict=True)) == pytest.approx(study.model().importances())


@pytest.mark.parametrize("kind", ["slices", "parallel-coordinates"])
def test_user_text_is_not_mathtext(kind):
    invalid = r"$\x{$"
    space = {invalid: fobo.Float(0, 1), f"_{invalid}": fobo.Choice([invalid, "b"])}
    study = minimize(
        lambda p: p[invalid] + len(p[f"_{invalid}"]), space, method="sobol", budget=8
    ).study
    figure = study.plot(kind)
    figure.draw_without_rendering()
    assert invalid in [text.get_text() for text in figure.findobj(matplotlib.text.Text)]
