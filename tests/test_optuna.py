"""The Optuna sampler and pruner, under Optuna's native conformance suite and beyond it."""

import math
import pickle

import numpy as np
import optuna
import pytest

import fobo
from fobo.optuna import FoboPruner, FoboSampler, set_gradient
from support import maximize, minimize

optuna.logging.set_verbosity(optuna.logging.ERROR)


IS_OPTUNA_4 = optuna.__version__.startswith("4.")
needs_set_constraint = pytest.mark.skipif(IS_OPTUNA_4, reason="`set_constraint` is new in Optuna 5")

if not IS_OPTUNA_4:
    from optuna.testing import pytest_samplers

    class TestConformance(
        pytest_samplers.BasicSamplerTestCase,
        pytest_samplers.RelativeSamplerTestCase,
        pytest_samplers.MultiObjectiveSamplerTestCase,
    ):
        @pytest.fixture
        def sampler(self):
            return lambda: FoboSampler(seed=0)


def sphere(trial):
    return sum((trial.suggest_float(name, -1, 1) - 0.3) ** 2 for name in "zya")


def run_optuna(objective, trial_count, n_jobs=1, sampler=None, **options):
    study = optuna.create_study(sampler=sampler or FoboSampler(seed=0), **options)
    study.optimize(objective, trial_count, n_jobs=n_jobs)
    return study


def get_adapter_trials(study):
    """Returns the trials of the sampler's fobo study, after an update."""
    study.ask().relative_params  # noqa: B018
    return study.sampler._optimizer._adapter.study.trials[:-1]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_sampler_finds_minimum(n_jobs):
    assert run_optuna(sphere, 50, n_jobs).best_value < 1e-3


def test_proposals_match_native_study():
    def compute_score(p):
        return p["rate"] * p["depth"] - len(p["kind"])

    def objective(trial):
        trial.suggest_float("rate", 1e-3, 1, log=True)
        trial.suggest_int("depth", 1, 8)
        trial.suggest_categorical("kind", ["a", "bb", "ccc"])
        return compute_score(trial.params)

    space = {
        "rate": fobo.Float(1e-3, 1, log=True),
        "depth": fobo.Int(1, 8),
        "kind": fobo.Choice(["a", "bb", "ccc"]),
    }
    native, adapted = (
        maximize(compute_score, space, budget=20).study,
        run_optuna(objective, 20, direction="maximize"),
    )
    assert [t.params for t in adapted.trials] == [t.params for t in native.trials]


@needs_set_constraint
def test_gradient_array_follows_suggestion_order():
    def objective(trial):
        value = sphere(trial) + trial.suggest_int("n", 0, 1)
        set_gradient(trial, [2 * (x - 0.3) for x in trial.params.values()])
        trial.set_constraint("size", trial.params["z"] - 2)
        set_gradient(trial, {"z": 1, "y": 0, "a": 0}, constraint="size")
        return value

    for trial in get_adapter_trials(run_optuna(objective, 6)):
        assert trial.gradient == {name: 2 * (trial.params[name] - 0.3) for name in "zya"}
        assert trial.outcome.constraints[0].gradient == {"z": 1, "y": 0, "a": 0}


def test_conditions_are_inferred():
    def objective(trial):
        if trial.suggest_categorical("model", ["tree", "net"]) == "tree":
            return 1 + trial.suggest_float("depth", 0, 1)
        layers = trial.suggest_int("layers", 1, 3)
        return sum((trial.suggest_float(f"w{i}", 0, 1) - 0.2) ** 2 for i in range(layers))

    study = run_optuna(objective, 50)
    assert study.best_value < 1e-2
    assert len(get_adapter_trials(study)) == 50
    conditions = study.sampler._optimizer._adapter.problem.conditions
    assert (conditions["depth"], conditions["w0"]) == ({"model": [0]}, {"model": [1]})


def test_enqueued_trials_keep_their_params():
    study = run_optuna(sphere, 4)
    study.enqueue_trial({"z": 0.125})
    study.enqueue_trial({"z": 0.3, "y": 0.3, "a": 0.3})
    study.optimize(sphere, 4)
    ran = [(trial.params, trial.value) for trial in study.trials]
    assert [(trial.params, trial.value) for trial in get_adapter_trials(study)] == ran


@pytest.mark.parametrize("by_function", [pytest.param(False, marks=needs_set_constraint), True])
def test_constraints_are_respected(by_function):
    def objective(trial):
        x = trial.suggest_float("x", 0, 10)
        if not by_function:
            trial.set_constraint("large enough", 6 - x)
        return x

    func = (lambda trial: [6 - trial.params["x"]]) if by_function else None
    study = run_optuna(objective, 25, sampler=FoboSampler(seed=0, constraints_func=func))
    assert 6 <= study.best_value < 6.05


def test_sampler_reads_all_hyperband_brackets():
    def objective(trial):
        value = sphere(trial)
        for step in range(9):
            trial.report(value + 1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    pruner = optuna.pruners.HyperbandPruner(max_resource=9)
    study = run_optuna(objective, 50, pruner=pruner, study_name="brackets")
    assert study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert len(get_adapter_trials(study)) == 50
    assert study.best_value < 1e-2


def test_infinite_values_are_avoided():
    study = run_optuna(lambda t: math.inf if t.suggest_float("z", -1, 1) < 0 else sphere(t), 50)
    assert study.best_value < 1e-2


def test_sampler_resumes_from_storage_and_pickle(tmp_path):
    options = {"storage": f"sqlite:///{tmp_path}/optuna.db", "study_name": "s"}
    sampler = pickle.loads(pickle.dumps(run_optuna(sphere, 8, **options).sampler))
    study = run_optuna(sphere, 8, sampler=sampler, load_if_exists=True, **options)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 16
    assert len(get_adapter_trials(study)) == 16


def test_sampler_is_reusable_across_studies():
    sampler = FoboSampler(seed=0)
    run_optuna(sphere, 5, sampler=sampler)
    assert (
        len(get_adapter_trials(run_optuna(lambda t: t.suggest_int("n", 0, 1), 7, sampler=sampler)))
        == 7
    )


def test_multiple_objectives():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + y, x - y

    study = run_optuna(objective, 20, directions=["minimize", "maximize"])
    assert sum(trial.params["y"] < 0.05 for trial in study.best_trials) >= 5


def get_median_best(run_study, seed_count=3, **options):
    samplers = (FoboSampler(seed=seed, **options) for seed in range(seed_count))
    return np.median([run_study(optuna.create_study(sampler=sampler)) for sampler in samplers])


def test_integer_constraint_key_does_not_overwrite_objective_gradient():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        set_gradient(trial, [2 * x], objective=np.int64(0))
        set_gradient(trial, [-1], constraint=0)
        return x * x

    sampler = FoboSampler(seed=0, constraints_func=lambda trial: [0.5 - trial.params["x"]])
    for trial in get_adapter_trials(run_optuna(objective, 3, sampler=sampler)):
        assert trial.gradient == {"x": 2 * trial.params["x"]}
        assert trial.outcome.constraints[0].gradient == {"x": -1}


@needs_set_constraint
def test_pruned_trial_reports_no_constraint():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 10), trial.suggest_float("y", 0, 10)
        trial.report(x + y, 0)
        if trial.number % 3 == 2:
            raise optuna.TrialPruned
        trial.set_constraint("area", 30 - x * y)
        return x + y

    def run_study(study):
        study.optimize(objective, 40)
        return study.best_value

    assert get_median_best(run_study, 7) < 2 * math.sqrt(30) + 0.02


@needs_set_constraint
def test_constraint_that_is_only_set_when_violated():
    def objective(trial):
        x = trial.suggest_float("x", 0, 10)
        if x < 3:
            trial.set_constraint("minimum", 3 - x)
        return x

    study = run_optuna(objective, 25)
    expected = [trial.value >= 3 for trial in study.trials]
    assert [trial.feasible for trial in get_adapter_trials(study)] == expected
    assert study.best_value < 3.5


def test_parameter_added_mid_study_is_optimized():
    def compute_loss(trial, dropout):
        rate = math.log10(trial.suggest_float("rate", 1e-5, 1, log=True))
        momentum = trial.suggest_float("momentum", 0, 1)
        noise = np.random.default_rng(trial.number).normal(0, 0.003)
        return (rate + 3) ** 2 / 4 + (momentum - 0.8) ** 2 + 4 * (dropout - 0.05) ** 2 + noise

    def run_study(study):
        study.optimize(lambda trial: compute_loss(trial, 0), 30)
        study.optimize(lambda t: compute_loss(t, t.suggest_float("dropout", 0, 0.6)), 25)
        return min(trial.value for trial in study.trials[30:])

    assert get_median_best(run_study, 7) < 0.008


def test_parameter_added_to_one_branch_keeps_trials_of_other_branch():
    def objective(trial):
        model = trial.suggest_categorical("model", ["tree", "net"])
        if model == "net" and trial.number >= 6:
            trial.suggest_float("dropout", 0, 1)
        return trial.suggest_float("x", 0, 1)

    study = optuna.create_study(sampler=FoboSampler(seed=0))
    for model in ["tree", "net"] * 5:
        study.enqueue_trial({"model": model})
    study.optimize(objective, 10)
    expected = [trial.value for trial in study.trials if trial.number not in (1, 3, 5)]
    assert [trial.value for trial in get_adapter_trials(study)] == expected
    assert study.sampler._optimizer._adapter.problem.conditions == {"dropout": {"model": [1]}}


def test_dependent_ranges_are_optimized():
    def objective(trial):
        a = trial.suggest_float("a", 0, 1)
        b = trial.suggest_float("b", 0, 1 - a)
        c = trial.suggest_float("c", 0, 1 - a - b)
        return (a - 0.2) ** 2 + (b - 0.5) ** 2 + (c - 0.1) ** 2

    def run_study(study):
        study.optimize(objective, 50)
        return study.best_value

    # Random search has a median near 1e-2.
    assert get_median_best(run_study) < 1e-4


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_dependent_integer_log_and_stepped_ranges(n_jobs):
    def objective(trial):
        width = trial.suggest_int("width", 1, 64)
        heads = trial.suggest_int("heads", 1, width, log=True)
        rate = trial.suggest_float("rate", 1e-4, 1 / width, log=True)
        trial.suggest_float("offset", 0, width, step=0.5)
        set_gradient(trial, {"rate": 1})
        return math.log(width / 40) ** 2 + math.log(heads / 8) ** 2 + math.log(rate / 1e-3) ** 2

    study = run_optuna(objective, 50, n_jobs)
    for trial in study.trials:
        assert all(d._contains(trial.params[name]) for name, d in trial.distributions.items())
    assert [trial.gradient for trial in get_adapter_trials(study)] == [None] * 50
    assert study.best_value < 0.3


def test_edited_range_keeps_absolute_values():
    study = run_optuna(lambda trial: trial.suggest_float("x", 0, 1), 5)
    for high in 2, 4:
        study.optimize(lambda trial, high=high: trial.suggest_float("x", 0, high), 5)
    expected = [trial.params for trial in study.trials]
    assert [trial.params for trial in get_adapter_trials(study)] == expected


def test_values_keep_their_types():
    choices, received = (None, False, "False", 2, 2.5, "2"), []

    def objective(trial):
        received.append(trial.suggest_categorical("choice", choices))
        assert trial.suggest_int("n", 0, 2**30 - 2**20, step=2**20) % 2**20 == 0
        return choices.index(received[-1])

    study = run_optuna(objective, 20)
    assert [repr(trial.params["choice"]) for trial in study.trials] == list(map(repr, received))
    assert study.best_params["choice"] is None


@pytest.mark.parametrize("choices", [[1, 1.0], [False, 0]])
def test_choices_that_optuna_conflates_are_rejected(choices):
    with pytest.raises(ValueError, match="compare equal"):
        run_optuna(lambda trial: trial.suggest_categorical("choice", choices), 2)


STEP_COUNT = 16


def compute_curve(x, sign=1):
    """Curves that never cross, so that any sound pruner stops most of the poor ones."""
    return [sign * (10 * abs(x - 0.3) + 1 / (1 + step)) for step in range(STEP_COUNT)]


def train(trial, sign=1):
    curve = compute_curve(trial.suggest_float("x", -1, 1), sign)
    for step, value in enumerate(curve):
        trial.report(value, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return curve[-1]


def list_pruned(study):
    return study.get_trials(states=[optuna.trial.TrialState.PRUNED])


def test_pruner_decisions_match_native_study():
    native = fobo.Study({"x": (-1, 1)}, seed=0, max_steps=STEP_COUNT, repeats=True)
    for _ in range(30):
        trial = native.ask()
        for step, value in enumerate(compute_curve(trial.params["x"])):
            trial.report(value, step)
            if trial.should_prune():
                native.prune(trial)
                break
        else:
            native.tell(trial, value)
    study = run_optuna(train, 30, pruner=FoboPruner(STEP_COUNT))
    assert list_pruned(study)
    assert [(t.params, t.intermediate_values) for t in study.trials] == [
        (t.params, dict(t.curve)) for t in native.trials
    ]


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_pruner_beside_another_sampler_keeps_best_trial(direction, sign, n_jobs):
    options = {"sampler": optuna.samplers.RandomSampler(0), "direction": direction}
    study = run_optuna(lambda t: train(t, sign), 40, n_jobs, pruner=FoboPruner(), **options)
    assert study.best_params == min(
        (t.params for t in study.trials), key=lambda p: abs(p["x"] - 0.3)
    )
    assert sum(len(trial.intermediate_values) for trial in study.trials) < 0.7 * 40 * STEP_COUNT


def test_pruner_resumes_from_storage_and_pickle():
    options = {"storage": optuna.storages.InMemoryStorage(), "study_name": "s"}
    study = run_optuna(train, 25, pruner=FoboPruner(), **options)
    sampler, pruner = pickle.loads(pickle.dumps((study.sampler, study.pruner)))
    study = optuna.load_study(sampler=sampler, pruner=pruner, **options)
    study.enqueue_trial({"x": -0.99})
    study.optimize(train, 1)
    assert study.trials[-1] in list_pruned(study)


def test_pruner_rejects_step_beyond_max_steps():
    with pytest.raises(ValueError, match="reports step 4, but `max_steps` is 3"):
        run_optuna(train, 1, pruner=FoboPruner(max_steps=3))


@pytest.mark.parametrize("pruner", [FoboPruner, optuna.pruners.MedianPruner])
def test_sampler_reads_curves_and_constraints_of_pruned_trials(pruner):
    sampler = FoboSampler(seed=0, constraints_func=lambda trial: [trial.params["x"] - 2])
    study = run_optuna(train, 25, sampler=sampler, pruner=pruner())
    assert list_pruned(study)
    expected = [
        (t.state.name.lower(), t.value, t.intermediate_values, [t.params["x"] - 2])
        for t in study.trials
    ]
    actual = [(t.state, t.value, dict(t.curve), t.constraints) for t in get_adapter_trials(study)]
    assert actual == expected


def test_pruner_accepts_nan_and_unordered_steps():
    def objective(trial):
        x = trial.suggest_float("x", -1, 1)
        for step in 10, 30, 20, 50, 90:
            trial.report(math.nan if x < 0 and step > 10 else x + 1 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return math.inf if x < 0 else x

    study = run_optuna(objective, 25, pruner=FoboPruner())
    assert len(get_adapter_trials(study)) == 25
    assert 0 <= study.best_value < 0.2


def test_partly_suggested_trial_of_another_worker_is_read_once_finished():
    study = run_optuna(sphere, 3)
    other = optuna.load_study(study_name=study.study_name, storage=study._storage).ask()
    other.suggest_float("z", -1, 1)
    study.optimize(sphere, 1)
    adapter = study.sampler._optimizer._adapter
    study.tell(other.number, sphere(other))
    assert other.params in [trial.params for trial in get_adapter_trials(study)]
    assert study.sampler._optimizer._adapter is adapter


def compute_tuning_loss(params):
    return (params["x"] - 0.8) ** 2 + (params["y"] + 0.7) ** 2 + (params["kind"] != "c")


def tune(trial, kinds="abc"):
    trial.suggest_categorical("kind", list(kinds))
    trial.suggest_float("x", -1, 1)
    trial.suggest_float("y", -1, 1)
    return compute_tuning_loss(trial.params)


@pytest.mark.parametrize("source_kind", ["study", "store", "optuna"])
def test_warm_start_matches_choices_by_value(source_kind, tmp_path):
    if source_kind == "optuna":
        source = run_optuna(lambda trial: -tune(trial, "cdab"), 30, direction="maximize")
    else:
        space = {"x": (-2, 1), "y": (-1, 1), "kind": fobo.Choice(list("cdab"))}
        source = minimize(compute_tuning_loss, space, budget=30, store=tmp_path / "old.db").study
        source = source if source_kind == "study" else tmp_path / "old.db"
    sampler = pickle.loads(pickle.dumps(FoboSampler(seed=0, warm_start=[source])))
    study = run_optuna(tune, 4, sampler=sampler)
    assert len(get_adapter_trials(study)) == 4
    assert study.best_value < 0.05


def test_unusable_warm_start_is_reported(tmp_path):
    with pytest.raises(fobo.StoreError, match=r"missing\.db"):
        FoboSampler(warm_start=tmp_path / "missing.db")
    with pytest.raises(TypeError, match="`warm_start`"):
        FoboSampler(warm_start=[1])
    with pytest.raises(ValueError, match="no finished trial"):
        FoboSampler(warm_start=optuna.create_study())
    with pytest.warns(RuntimeWarning, match="none of the parameters"):
        run_optuna(sphere, 2, sampler=FoboSampler(warm_start=run_optuna(train, 2)))
