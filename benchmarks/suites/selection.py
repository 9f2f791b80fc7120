"""Model selection on scikit-learn's bundled data: each model brings its own parameters."""

from dataclasses import replace

import numpy as np
from common.multi_output_problem import MultiOutputProblem
from sklearn import datasets, kernel_ridge, linear_model, neighbors, svm, tree
from sklearn.base import clone
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from fobo import Choice, Float, Int

NEIGHBOURS = {"n_neighbors": Int(1, 50, log=True), "weights": Choice(["uniform", "distance"])}
TREE = {
    "max_depth": Int(1, 12),
    "min_samples_leaf": Int(1, 40, log=True),
    "max_features": Float(0.05, 1),
}
GAMMA = Float(1e-5, 10, log=True)

CLASSIFIERS = {
    "svm": (svm.SVC(max_iter=5000), {"C": Float(1e-2, 1e4, log=True), "gamma": GAMMA}),
    "neighbours": (neighbors.KNeighborsClassifier(algorithm="brute"), NEIGHBOURS),
    "tree": (tree.DecisionTreeClassifier(random_state=0), TREE),
    "ridge": (linear_model.RidgeClassifier(), {"alpha": Float(1e-3, 1e5, log=True)}),
}
REGRESSORS = {
    "svm": (
        svm.SVR(max_iter=5000),
        {"C": Float(1e-2, 1e3, log=True), "gamma": GAMMA, "epsilon": Float(1e-3, 1, log=True)},
    ),
    "kernel-ridge": (
        kernel_ridge.KernelRidge(),
        {
            "alpha": Float(1e-6, 1e2, log=True),
            "gamma": GAMMA,
            "kernel": Choice(["rbf", "laplacian"]),
        },
    ),
    "neighbours": (neighbors.KNeighborsRegressor(algorithm="brute"), NEIGHBOURS),
    "tree": (tree.DecisionTreeRegressor(random_state=0), TREE),
    "elastic-net": (
        linear_model.ElasticNet(max_iter=200),
        {"alpha": Float(1e-4, 10, log=True), "l1_ratio": Float(0.01, 1)},
    ),
}


def build_problem(
    name: str, is_held_out: bool, load, models: dict, instance: int
) -> MultiOutputProblem:
    """The error rate or the squared error on validation data, over a model and its parameters."""
    features, target = load(return_X_y=True)
    is_classification = models is CLASSIFIERS
    row_count = min(len(target) // 2, 200)
    x, x_valid, y, y_valid = train_test_split(
        scale(features),
        target if is_classification else scale(target.astype(float)),
        train_size=row_count,
        test_size=min(len(target) - row_count, 400),
        random_state=instance,
    )
    space = {"model": Choice(list(models))} | {
        f"{model}.{key}": replace(param, when={"model": model})
        for model, (_, params) in models.items()
        for key, param in params.items()
    }

    def evaluate(point: dict) -> np.ndarray:
        estimator, params = models[point["model"]]
        settings = {key: point[f"{point['model']}.{key}"] for key in params}
        prediction = clone(estimator).set_params(**settings).fit(x, y).predict(x_valid)
        return np.array(
            [
                np.mean(prediction != y_valid)
                if is_classification
                else mean_squared_error(y_valid, prediction)
            ]
        )

    return MultiOutputProblem(name, space, 60, evaluate, is_held_out=is_held_out)


def build_problems(instance: int) -> list[MultiOutputProblem]:
    return [
        build_problem("classify-digits", False, datasets.load_digits, CLASSIFIERS, instance),
        build_problem("regress-diabetes", False, datasets.load_diabetes, REGRESSORS, instance),
        build_problem("classify-cancer", True, datasets.load_breast_cancer, CLASSIFIERS, instance),
        build_problem("regress-wine", True, datasets.load_wine, REGRESSORS, instance),
    ]
