"""Hyper-parameter tuning of scikit-learn models on its bundled data. Mixed spaces, values only."""

from collections.abc import Callable
from typing import Any

import numpy as np
from common.problem import Param, Problem, Vector
from sklearn import datasets, ensemble, kernel_ridge, linear_model, neural_network, svm, tree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

Space = dict[str, Param | list[Any]]


def build_log_param(low: float, high: float) -> Param:
    return Param(low, high, log=True)


def build_problem(
    name: str, model: BaseEstimator, space: Space, load: Callable, instance: int
) -> Problem:
    """Loss on a validation split: log loss, else error rate, or squared error for a regressor."""
    features, target = load(return_X_y=True)
    labels = target if is_classifier(model) else scale(target.astype(float))
    row_count = min(len(target) // 2, 300)
    x, x_valid, y, y_valid = train_test_split(
        scale(features), labels, train_size=row_count, test_size=row_count, random_state=instance
    )

    def loss(point: Vector) -> float:
        settings = {
            key: param[int(v)] if isinstance(param, list) else int(v) if param.kind == "int" else v
            for (key, param), v in zip(space.items(), point, strict=True)
        }
        model.set_params(**settings).fit(x, y)
        if hasattr(model, "predict_proba"):
            return log_loss(y_valid, model.predict_proba(x_valid))
        if is_classifier(model):
            return np.mean(model.predict(x_valid) != y_valid)
        return mean_squared_error(y_valid, model.predict(x_valid))

    params = [Param(0, len(a) - 1, "choice") if isinstance(a, list) else a for a in space.values()]
    return Problem(name, params, 60, loss)


def build_problems(instance: int) -> list[Problem]:
    kernel: Space = {"gamma": build_log_param(1e-5, 10), "kernel": ["rbf", "poly", "sigmoid"]}
    svc: Space = {**kernel, "C": build_log_param(1e-2, 1e4), "coef0": Param(-1, 1)}
    svr: Space = {**kernel, "C": build_log_param(1e-2, 1e3), "epsilon": build_log_param(1e-3, 1)}
    ridge: Space = {
        "alpha": build_log_param(1e-6, 1e2),
        "gamma": build_log_param(1e-5, 10),
        "kernel": ["rbf", "laplacian", "poly"],
        "degree": Param(1, 4, "int"),
    }
    trees: Space = {
        "max_depth": Param(1, 12, "int"),
        "min_samples_leaf": Param(1, 60, "int", log=True),
        "max_features": Param(0.05, 1),
    }
    boosting: Space = {
        **trees,
        "n_estimators": Param(3, 40, "int", log=True),
        "learning_rate": build_log_param(1e-3, 1),
        "subsample": Param(0.2, 1),
    }
    sgd: Space = {
        "alpha": build_log_param(1e-6, 1),
        "l1_ratio": Param(0, 1),
        "eta0": build_log_param(1e-5, 1),
        "power_t": Param(0, 1),
        "learning_rate": ["constant", "invscaling", "adaptive"],
    }
    mlp: Space = {
        "hidden_layer_sizes": Param(4, 64, "int", log=True),
        "activation": ["relu", "tanh", "logistic"],
        "alpha": build_log_param(1e-6, 10),
        "learning_rate_init": build_log_param(1e-4, 1),
        "batch_size": Param(32, 200, "int", log=True),
        "beta_1": Param(0.5, 0.99),
    }
    logistic = linear_model.SGDClassifier("log_loss", penalty="elasticnet", max_iter=20)
    cancer, diabetes = datasets.load_breast_cancer, datasets.load_diabetes
    digits, wine = datasets.load_digits, datasets.load_wine
    table = [
        ("svc-digits", svm.SVC(max_iter=5000), svc, digits),
        ("svr-diabetes", svm.SVR(max_iter=5000), svr, diabetes),
        ("ridge-wine", kernel_ridge.KernelRidge(), ridge, wine),
        (
            "tree-digits",
            tree.DecisionTreeClassifier(),
            {**trees, "ccp_alpha": build_log_param(1e-5, 0.3)},
            digits,
        ),
        ("boosting-diabetes", ensemble.GradientBoostingRegressor(), boosting, diabetes),
        ("boosting-cancer", ensemble.GradientBoostingClassifier(), boosting, cancer),
        ("sgd-cancer", logistic, sgd, cancer),
        ("mlp-digits", neural_network.MLPClassifier(max_iter=10), mlp, digits),
        ("mlp-diabetes", neural_network.MLPRegressor(max_iter=10), mlp, diabetes),
    ]
    for _, model, _, _ in table:
        if "random_state" in model.get_params():
            model.set_params(random_state=instance)
    return [build_problem(*row, instance) for row in table]
