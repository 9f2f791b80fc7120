"""`FoboSearchCV` beside `RandomizedSearchCV`."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, KFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fobo
from fobo.sklearn import FoboSearchCV

X, Y = load_iris(return_X_y=True)
PIPELINE = Pipeline([("scale", StandardScaler()), ("model", SVC())])
METRICS = {"scoring": ["f1_macro", "accuracy"], "refit": "accuracy", "return_train_score": True}


@pytest.mark.parametrize("options", [{}, METRICS])
def test_results_match_randomized_search_format(options):
    space = {
        "model__C": stats.loguniform(1e-2, 1e2),
        "model__gamma": stats.expon(scale=0.1),
        "model__degree": stats.randint(2, 4),
        "model__coef0": stats.uniform(1, 2),
        "scale": [StandardScaler(), "passthrough"],
    }
    options = {"n_iter": 6, "cv": 2, "random_state": 0, **options}
    search = FoboSearchCV(PIPELINE, space, **options).fit(X, Y)
    results = search.cv_results_
    assert (
        results.keys()
        == RandomizedSearchCV(PIPELINE, space, **options).fit(X, Y).cv_results_.keys()
    )
    assert set(results["param_model__degree"]) <= {2, 3}
    assert all(1 <= coef0 <= 3 for coef0 in results["param_model__coef0"])
    assert search.best_score_ == search.study_.best.value
    assert pickle.loads(pickle.dumps(search)).score(X, Y) > 0.9
    assert str(clone(search).fit(X, Y).cv_results_["params"]) == str(results["params"])


def test_candidates_share_folds():
    def compute_checksum(estimator, x, y):
        return x.sum()

    space = {"C": fobo.Float(0.1, 10, log=True)}
    search = FoboSearchCV(
        SVC(), space, n_iter=4, scoring=compute_checksum, cv=KFold(2, shuffle=True)
    )
    assert len(set(search.fit(X, Y).cv_results_["split0_test_score"])) == 1


@pytest.mark.filterwarnings("ignore:One or more of the")
@pytest.mark.parametrize("options", [{}, METRICS])
def test_failed_candidate_keeps_its_row(options):
    search = FoboSearchCV(SVC(), {"C": [-2, -1, 1, 2]}, cv=2, random_state=0, **options)
    with pytest.warns(FitFailedWarning):
        results = search.fit(X, Y).cv_results_
    scores = results["mean_test_accuracy" if options else "mean_test_score"]
    assert sorted(results["param_C"]) == [-2, -1, 1, 2]
    assert np.isnan(scores).tolist() == (results["param_C"] < 0).tolist()
    assert search.best_params_["C"] > 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("error_score", ["raise", np.nan])
def test_all_candidates_failing_raises(error_score):
    with pytest.raises(ValueError, match="'C' parameter"):
        FoboSearchCV(SVC(), {"C": [-1, -2]}, cv=2, error_score=error_score).fit(X, Y)


def test_list_of_spaces_with_groups_and_jobs():
    from joblib import parallel_config

    space = [
        {"model": [SVC()], "model__C": stats.loguniform(0.1, 10)},
        {"model": [DecisionTreeClassifier()], "model__max_depth": [1, 2, None]},
    ]
    search = FoboSearchCV(PIPELINE, space, n_iter=9, cv=GroupKFold(2), n_jobs=4, random_state=0)
    with parallel_config(backend="threading"):
        tried = search.fit(X, Y, groups=np.arange(len(Y)) % 4).cv_results_["params"]
    assert len(tried) == 9
    assert {tuple(params) for params in tried} == {tuple(branch) for branch in space}


class Recorder(BaseEstimator):
    """Accepts any value of its parameter, and prefers a short representation."""

    def __init__(self, value=None):
        self.value = value

    def fit(self, x, y):
        return self

    def score(self, x, y):
        return -len(repr(self.value))


class TupleSampler:
    def rvs(self, random_state):
        return tuple(random_state.randint(1, 3, size=2).tolist())


class FloatSampler:
    def rvs(self, random_state):
        return 2 + random_state.rand()


@pytest.mark.parametrize(
    ("values", "is_valid"),
    [
        ([0.1, 1, 10, 100], lambda x: repr(x) in ("0.1", "1", "10", "100")),
        ([1, 1.0, 0.5, 0.5, np.inf], lambda x: repr(x) in ("1", "1.0", "0.5", "inf")),
        ([True, False, None, 1, "1"], lambda x: repr(x) in ("True", "False", "None", "1", "'1'")),
        (range(10, 1000, 10), lambda x: type(x) is int and x % 10 == 0),
        (np.logspace(-3, 3, 50), lambda x: x in np.logspace(-3, 3, 50)),
        ([{0: 1}, {0: 2}, {0: 3}], lambda x: x.keys() == {0}),
        (stats.uniform(0, 0.5), lambda x: 0 < x < 0.5),
        (stats.loguniform(0.1, 1), lambda x: 0.1 < x < 1),
        (stats.uniform, lambda x: 0 < x < 1),
        (stats.expon, lambda x: x > 0),
        (stats.norm(100, 1), lambda x: 95 < x < 105),
        (stats.geom(0.1), lambda x: type(x) is int and x >= 1),
        (stats.rv_discrete(values=([2, 4, 16], [0.2, 0.3, 0.5])), lambda x: x in (2, 4, 16)),
        (stats.rv_histogram(([1, 2], [5, 6, 7])), lambda x: 5 < x < 7),
        (stats.multivariate_normal([0, 0]), lambda x: x.shape == (2,)),
        (TupleSampler(), lambda x: type(x) is tuple and set(x) <= {1, 2}),
        (FloatSampler(), lambda x: 2 < x < 3),
    ],
)
def test_study_holds_values_of_every_list_and_distribution(values, is_valid):
    search = FoboSearchCV(Recorder(), {"value": values}, n_iter=6, cv=2, random_state=0).fit(X, Y)
    tried = [params["value"] for params in search.cv_results_["params"]]
    stored = [trial.params["value"] for trial in search.study_.trials]
    assert len(set(map(repr, tried))) == len(tried) >= 3
    assert all(map(is_valid, tried))
    np.testing.assert_equal(stored, tried)
    assert all(isinstance(a, type(b)) for a, b in zip(tried, stored, strict=True))
    np.testing.assert_equal(search.study_.best.params, search.best_params_)


def test_splits_from_generator():
    search = FoboSearchCV(SVC(), {"C": [1, 2]}, cv=KFold(3, shuffle=True).split(X)).fit(X, Y)
    assert len(search.cv_results_["split2_test_score"]) == 2


class Bowl(BaseEstimator):
    """Scores best at a = 30 and b = 0.8, and fails to fit at a = 1."""

    fit_count, max_fit_count = 0, np.inf

    def __init__(self, a=1, b=0, offset=0):
        self.a, self.b, self.offset = a, b, offset

    def fit(self, x, y):
        Bowl.fit_count += 1
        if Bowl.fit_count > Bowl.max_fit_count:
            raise KeyboardInterrupt
        if self.a == 1:
            raise ValueError("a is 1")
        return self

    def score(self, x, y):
        return x.mean() / 1000 - np.log10(self.a / 30) ** 2 - (self.b - 0.8) ** 2


RANGES = {"a": fobo.Float(2, 1000, log=True), "b": fobo.Float(-1, 1)}
INDEXED = {"a": [2, 3, 10, 30, 100, 300, 1000], "b": stats.norm(0, 0.5)}


def search_bowl(space, n_iter, x=X, estimator=None, **options):
    options = {"cv": 2, "refit": False, "random_state": 0, **options}
    return FoboSearchCV(estimator or Bowl(), space, n_iter=n_iter, **options).fit(x, Y)


@pytest.mark.parametrize("space", [RANGES, INDEXED])
def test_interrupted_search_resumes_from_store(space, tmp_path, monkeypatch):
    options = {"store": tmp_path / "search.db", "random_state": None, "return_train_score": True}
    monkeypatch.setattr(Bowl, "fit_count", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Bowl, "max_fit_count", 7)
        search_bowl(space, 6, **options)
    Bowl.fit_count = 0
    search = search_bowl(space, 6, **options)
    assert Bowl.fit_count == 3 * 2
    results, stored = search.cv_results_, fobo.Study.load(options["store"]).trials
    assert [trial.params for trial in stored] == results["params"]
    assert [trial.value for trial in stored] == results["mean_test_score"].tolist()
    assert results["split1_train_score"].tolist() == [
        Bowl(**params).score(X[:75], Y) for params in results["params"]
    ]
    finished = search_bowl(space, 6, **options)
    assert str(finished.cv_results_) == str(results)
    assert finished.best_params_ == search.best_params_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more")
def test_store_keeps_values_when_list_changes(tmp_path):
    search_bowl({"a": [1, 3, 30, 100]}, 4, store=tmp_path / "search.db")
    search = search_bowl({"a": [1, 3, 10, 30, 100]}, 9, store=tmp_path / "search.db")
    scores = dict(
        zip(search.cv_results_["param_a"], search.cv_results_["mean_test_score"], strict=True)
    )
    assert len(search.cv_results_["params"]) == 5
    assert np.isnan(scores.pop(1))
    assert scores == pytest.approx({a: Bowl(a).score(X, Y) for a in (3, 10, 30, 100)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": X + 1}, "the data"),
        ({"estimator": Bowl(offset=1)}, "`estimator`"),
        ({"cv": 3}, "`cv`"),
        ({"scoring": lambda estimator, x, y: 0}, "the scoring"),
    ],
)
def test_store_of_another_search_is_refused(change, cause, tmp_path):
    search_bowl(RANGES, 2, store=tmp_path / "search.db")
    with pytest.raises(ValueError, match=f"differs in {cause}:"):
        search_bowl(RANGES, 3, store=tmp_path / "search.db", **change)
    assert len(fobo.Study.load(tmp_path / "search.db").trials) == 2


@pytest.mark.parametrize("space", [RANGES, INDEXED])
def test_warm_start_matches_estimator_values(space, tmp_path):
    earlier = {"a": [5, 12, 20, 28, 45, 60, 90, 200, 500], "b": fobo.Float(0, 1)}
    source = search_bowl(earlier, 20, store=tmp_path / "earlier.db").study_
    for warm_start in source, [tmp_path / "earlier.db"]:
        search = clone(search_bowl(space, 3, warm_start=warm_start)).fit(X, Y)
        assert len(search.study_.trials) == 3
        assert search.best_score_ > -0.05
