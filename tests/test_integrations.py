"""The libraries that build on Optuna, and the recipes of the manual."""

import json
import re
import subprocess
import sys
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import numpy as np
import optuna
import pytest

import fobo
from fobo.optuna import FoboPruner, FoboSampler

RECIPES = (Path(__file__).parents[1] / "docs/recipes.md").read_text(encoding="utf-8")
SETUP, DASHBOARD, MLFLOW, HYDRA_CONFIG, HYDRA = re.findall(r"```\w+\n(.*?)```", RECIPES, re.DOTALL)

STEP_COUNT = 8
FEATURES = np.random.default_rng(0).normal(size=(64, 2))
TARGETS = FEATURES @ [1.0, -2.0]


def train_xgboost(trial, rate):
    import xgboost
    from optuna_integration import XGBoostPruningCallback

    data, history = xgboost.DMatrix(FEATURES, TARGETS, nthread=1), {}
    xgboost.train(
        {"eta": rate, "nthread": 1},
        data,
        STEP_COUNT,
        evals=[(data, "valid")],
        evals_result=history,
        verbose_eval=False,
        callbacks=[XGBoostPruningCallback(trial, "valid-rmse")],
    )
    return history["valid"]["rmse"][-1]


def train_lightgbm(trial, rate):
    import lightgbm
    from optuna_integration import LightGBMPruningCallback

    booster = lightgbm.train(
        {"learning_rate": rate, "metric": "l2", "num_threads": 1, "verbosity": -1},
        lightgbm.Dataset(FEATURES, TARGETS),
        STEP_COUNT,
        valid_sets=[lightgbm.Dataset(FEATURES, TARGETS)],
        callbacks=[LightGBMPruningCallback(trial, "l2")],
    )
    return booster.best_score["valid_0"]["l2"]


def train_lightning(trial, rate):
    import lightning
    import torch
    from optuna_integration import PyTorchLightningPruningCallback

    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.zeros(2, dtype=torch.float64))

        def training_step(self, batch):
            return ((batch[0] @ self.weights - batch[1]) ** 2).mean()

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch), batch_size=len(TARGETS))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), rate / 2)

    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=STEP_COUNT,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[PyTorchLightningPruningCallback(trial, "loss")],
    )
    batch = torch.tensor(FEATURES), torch.tensor(TARGETS)
    loader = torch.utils.data.DataLoader([batch], batch_size=None)
    trainer.fit(Regression(), loader, loader)
    return trainer.callback_metrics["loss"].item()


@pytest.mark.parametrize("train", [train_xgboost, train_lightgbm, train_lightning])
def test_pruning_callback_stops_poor_trial(train):
    def objective(trial):
        return train(trial, trial.suggest_float("rate", 1e-3, 0.5, log=True))

    study = optuna.create_study(sampler=FoboSampler(seed=0), pruner=FoboPruner())
    study.optimize(objective, 12)
    study.enqueue_trial({"rate": 1.1e-3})
    study.optimize(objective, 1)
    assert study.trials[-1].state == optuna.trial.TrialState.PRUNED
    assert len(study.trials[-1].intermediate_values) < STEP_COUNT
    assert len(study.best_trial.intermediate_values) == STEP_COUNT
    assert study.best_params["rate"] > 0.25


def run_recipe(recipe):
    names = {}
    exec(SETUP + recipe, names)
    return names


def test_dashboard_opens_converted_study(tmp_path, monkeypatch):
    import optuna_dashboard

    monkeypatch.chdir(tmp_path)
    study = run_recipe(DASHBOARD)["study"]
    application, statuses = optuna_dashboard.wsgi("sqlite:///optuna.db"), []
    request = {"PATH_INFO": "/api/studies/1"}
    setup_testing_defaults(request)
    body = b"".join(application(request, lambda status, *_: statuses.append(status)))
    assert statuses == ["200 OK"]
    detail = json.loads(body)
    assert detail["best_trials"][0]["values"] == [study.best.value]
    for shown, trial in zip(detail["trials"], study.trials, strict=True):
        assert shown["state"].lower() == trial.state
        assert [(x["step"], x["value"]) for x in shown["intermediate_values"]] == trial.curve


def test_mlflow_recipe_logs_every_trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    names = run_recipe(MLFLOW)
    client = names["mlflow"].MlflowClient()
    runs = {run.info.run_name: run for run in client.search_runs(["0"])}
    assert [file.path for file in client.list_artifacts(runs["search"].info.run_id)] == [
        "report.html"
    ]
    for trial in names["result"].study.trials:
        run = runs[f"trial {trial.number}"]
        assert run.data.params == {name: str(value) for name, value in trial.params.items()}
        assert run.data.metrics["value"] == trial.value
        history = client.get_metric_history(run.info.run_id, "loss")
        assert sorted((metric.step, metric.value) for metric in history) == trial.curve


def test_hydra_recipe_applies_params_to_config(tmp_path):
    (tmp_path / "config.yaml").write_text(HYDRA_CONFIG)
    (tmp_path / "tune.py").write_text(HYDRA)
    subprocess.run([sys.executable, "tune.py"], cwd=tmp_path, check=True)
    trials = fobo.Study.load(tmp_path / "study.db").trials
    assert len(trials) == 20
    for trial in trials:
        rate, depth = trial.params.values()
        assert trial.value == (rate - 0.3) ** 2 + abs(depth - 5)


def test_ray_tune_searcher(tmp_path, monkeypatch):
    # Ray reads this on import, and `local_ray` relies on it. The searcher itself starts no Ray.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    search, losses = OptunaSearch(sampler=FoboSampler(seed=0)), []
    space = {"x": tune.uniform(-1, 2), "kind": tune.choice(["a", "b"])}
    search.set_search_properties("loss", "min", space)
    # The calls of a Tuner that runs two trials at a time, and is restored from a checkpoint.
    for batch in range(15):
        if batch == 5:
            search.save(str(tmp_path / "searcher.pkl"))
            search = OptunaSearch()
            search.restore(str(tmp_path / "searcher.pkl"))
        configs = {name: search.suggest(name) for name in (f"{batch}a", f"{batch}b")}
        for name, config in configs.items():
            losses.append(config["x"] ** 2 + (config["kind"] == "a"))
            result = {"loss": losses[-1], "training_iteration": 1}
            search.on_trial_result(name, result)
            search.on_trial_complete(name, result)
    assert isinstance(search._ot_study.sampler, FoboSampler)
    assert [trial.value for trial in search._ot_study.trials] == losses
    assert min(losses) < 0.01
