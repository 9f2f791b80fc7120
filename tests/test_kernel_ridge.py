"""The kernel ridge example: its model, its hand-derived gradient and its result."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/kernel_ridge.py"))


@pytest.fixture
def params(example):
    return dict(zip(example.space, np.random.default_rng(0).uniform(1, 5, 11), strict=True))


def test_error_matches_scikit_learn(example, params):
    penalty, *lengthscales = params.values()
    model = KernelRidge(penalty, kernel="rbf", gamma=0.5).fit(
        example.x_train / lengthscales, example.y_train
    )
    expected = np.mean((model.predict(example.x_valid / lengthscales) - example.y_valid) ** 2)
    assert example.compute_error(params) == pytest.approx(expected)


def test_gradient_matches_finite_differences(example, params):
    step = 1e-5
    estimates = [
        (
            example.compute_error(params | {name: x + step})
            - example.compute_error(params | {name: x - step})
        )
        / (2 * step)
        for name, x in params.items()
    ]
    np.testing.assert_allclose(
        example.compute_error_and_gradient(params)[1], estimates, rtol=1e-5, atol=1e-9
    )


def test_gradients_beat_random_search(example):
    def compute_median_error(method, uses_gradients):
        results = [example.tune_model(method, uses_gradients, seed, budget=15) for seed in range(3)]
        return np.median([result.fun for result in results])

    assert compute_median_error("auto", True) < 0.95 * compute_median_error("random", False)
