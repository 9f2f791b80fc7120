"""Tunes a kernel ridge regression through exact hyper-gradients, with four methods side by side.

The model predicts the progress of diabetes from ten measurements (Efron, Hastie, Johnstone and
Tibshirani, 2004, as scikit-learn bundles it). It has a penalty, and a lengthscale for each feature.
"""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import fobo

data = load_diabetes()
x_train, x_valid, y_train, y_valid = train_test_split(
    scale(data.data), scale(data.target), train_size=0.5, random_state=0
)
# The squared difference in each feature, between every patient and those trained on.
distances_train = (x_train[:, None] - x_train) ** 2
distances_valid = (x_valid[:, None] - x_train) ** 2

space = {"penalty": fobo.Float(1e-4, 100, log=True)}
space |= {feature: fobo.Float(0.1, 100, log=True) for feature in data.feature_names}


def compute_error_and_gradient(params):
    """The mean squared error on the validation patients, and its derivative by each parameter."""
    lengthscales = np.array([params[feature] for feature in data.feature_names])
    k_train = np.exp(distances_train @ (-0.5 / lengthscales**2))
    k_valid = np.exp(distances_valid @ (-0.5 / lengthscales**2))
    system = k_train + params["penalty"] * np.eye(len(y_train))
    weights = np.linalg.solve(system, y_train)
    residuals = k_valid @ weights - y_valid

    # Reverse-mode differentiation. One more solve gives all eleven derivatives.
    prediction_gradient = 2 * residuals / len(residuals)
    adjoint = np.linalg.solve(system, prediction_gradient @ k_valid)
    lengthscale_gradient = (
        np.tensordot(np.outer(prediction_gradient, weights) * k_valid, distances_valid)
        - np.tensordot(np.outer(adjoint, weights) * k_train, distances_train)
    ) / lengthscales**3
    return np.mean(residuals**2), [-adjoint @ weights, *lengthscale_gradient]


def compute_error(params):
    return compute_error_and_gradient(params)[0]


def tune_model(method, uses_gradients, seed, budget=40):
    objective = compute_error_and_gradient if uses_gradients else compute_error
    return fobo.minimize(
        objective,
        space,
        budget=budget,
        jac=uses_gradients,
        method=method,
        seed=seed,
        progress=False,
    )


def main():
    print("Validation error, as the median of 5 seeds. Predicting the mean scores about 1.\n")
    print(f"{'after trial':24}{10:8}{20:8}{40:8}")
    for name, method, uses_gradients in [
        ("random search", "random", False),
        ("bo, values alone", "bo", False),
        ("bo, with gradients", "bo", True),
        ("auto, with gradients", "auto", True),
    ]:
        results = [tune_model(method, uses_gradients, seed) for seed in range(5)]
        values = [[trial.value for trial in result.study.trials] for result in results]
        best = np.median(np.minimum.accumulate(values, axis=1), axis=0)
        print(f"{name:24}{best[9]:8.4f}{best[19]:8.4f}{best[39]:8.4f}", flush=True)

    print("\nWhat auto chose with the first seed. A long lengthscale disables its feature.\n")
    print("  ".join(f"{name} {value:.3g}" for name, value in results[0].x.items()))


if __name__ == "__main__":
    main()
