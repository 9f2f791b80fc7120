"""Hyper-parameter tuning on YAHPO Gym's surrogates (Pfisterer et al., 2022, Apache 2.0).

They are fitted to real runs: LCBench (Zimmer et al., 2021) and RandomBot v2 (Binder et al., 2020).
`instance` selects the data sets. Instances 1 to 4 have none in common.
The environment variable YAHPO_DATA names a checkout of github.com/slds-lmu/yahpo_data.
"""

import hashlib
import json
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from common.problem import Param, Problem, Vector

MODEL_DIGESTS = {  # the SHA-256 of each model.onnx on which the peers were recorded
    "lcbench": "b45c0d85ae39abf8820c8bea5ac82f415763afcbaf3b725e36af452b09cb6dcd",
    "rbv2_rpart": "af34bb810107fd809bdd74be227685fb2a1c5cb7b1f3c2dde5629e42ef6819f3",
    "rbv2_xgboost": "85125b6d97f553d10cd50f9e632e1a3f1ad44bcb00300dd2880d70dfd043d9f3",
}
TASKS_PER_INSTANCE = 8
RELATED_COUNT = 4
BUDGET = 80


@dataclass(frozen=True)
class Scenario:
    """`inputs` orders the surrogate's numeric inputs. A list in `params` is a categorical."""

    params: dict[str, Param | list[str]]
    inputs: Sequence[str]
    task_key: str
    fidelity_key: str
    full_fidelity: dict[str, float]
    accuracy_index: int
    accuracy_scale: float
    seconds_index: int


def build_log_param(low: float, high: float, condition: tuple | None = None) -> Param:
    return Param(math.exp(low), math.exp(high), log=True, condition=condition)


IMPUTERS = ["impute.mean", "impute.median", "impute.hist"]
TREES, DART = (0, (1, 2)), (0, (2,))
RANDOM_BOT = {
    "task_key": "task_id",
    "fidelity_key": "trainsize",
    "full_fidelity": {"trainsize": 1, "repl": 10},
    "accuracy_index": 0,
    "accuracy_scale": 1,
    "seconds_index": 6,
}
SCENARIOS = {
    "lcbench": Scenario(
        params={
            "batch_size": Param(16, 512, "int", log=True),
            "learning_rate": Param(1e-4, 0.1, log=True),
            "momentum": Param(0.1, 0.99),
            "weight_decay": Param(1e-5, 0.1),
            "num_layers": Param(1, 5, "int"),
            "max_units": Param(64, 1024, "int", log=True),
            "max_dropout": Param(0, 1),
        },
        inputs=[
            "epoch",
            "batch_size",
            "learning_rate",
            "momentum",
            "weight_decay",
            "num_layers",
            "max_units",
            "max_dropout",
        ],
        task_key="OpenML_task_id",
        fidelity_key="epoch",
        full_fidelity={"epoch": 52},
        accuracy_index=1,
        accuracy_scale=100,
        seconds_index=0,
    ),
    "rbv2_xgboost": Scenario(
        params={
            "booster": ["gblinear", "gbtree", "dart"],
            "num.impute.selected.cpo": IMPUTERS,
            "nrounds": Param(7, 2981, "int", log=True),
            "lambda": build_log_param(-7, 7),
            "alpha": build_log_param(-7, 7),
            "subsample": Param(0.1, 1),
            "eta": build_log_param(-7, 0, TREES),
            "gamma": build_log_param(-10, 2, TREES),
            "max_depth": Param(1, 15, "int", condition=TREES),
            "min_child_weight": build_log_param(1, 5, TREES),
            "colsample_bytree": Param(0.01, 1, condition=TREES),
            "colsample_bylevel": Param(0.01, 1, condition=TREES),
            "rate_drop": Param(0, 1, condition=DART),
            "skip_drop": Param(0, 1, condition=DART),
        },
        inputs=[
            "nrounds",
            "eta",
            "gamma",
            "lambda",
            "alpha",
            "subsample",
            "max_depth",
            "min_child_weight",
            "colsample_bytree",
            "colsample_bylevel",
            "rate_drop",
            "skip_drop",
            "trainsize",
            "repl",
        ],
        **RANDOM_BOT,
    ),
    "rbv2_rpart": Scenario(
        params={
            "num.impute.selected.cpo": IMPUTERS,
            "cp": build_log_param(-7, 0),
            "maxdepth": Param(1, 30, "int"),
            "minbucket": Param(1, 100, "int"),
            "minsplit": Param(1, 100, "int"),
        },
        inputs=["cp", "maxdepth", "minbucket", "minsplit", "trainsize", "repl"],
        **RANDOM_BOT,
    ),
}


@cache
def load_surrogate(name: str) -> tuple[onnxruntime.InferenceSession, dict[str, dict[str, int]]]:
    if not os.environ.get("YAHPO_DATA"):
        raise FileNotFoundError("set YAHPO_DATA to a checkout of github.com/slds-lmu/yahpo_data")
    directory = Path(os.environ["YAHPO_DATA"], name)
    model = (directory / "model.onnx").read_bytes()
    if hashlib.sha256(model).hexdigest() != MODEL_DIGESTS[name]:
        message = f"{directory / 'model.onnx'} differs from the model of the recorded peer runs"
        warnings.warn(message, stacklevel=1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    return session, json.loads((directory / "encoding.json").read_text())


def get_params(name: str) -> list[Param]:
    declared = SCENARIOS[name].params.values()
    return [Param(0, len(p) - 1, "choice") if isinstance(p, list) else p for p in declared]


def get_tasks(name: str, instance: int) -> list[str]:
    codes = load_surrogate(name)[1][SCENARIOS[name].task_key]
    tasks = sorted(set(codes) - {"#na#", "167083"})  # YAHPO Gym withdrew that LCBench task
    shuffled = np.random.default_rng(0).permutation(tasks)
    return [str(t) for t in np.roll(shuffled, -TASKS_PER_INSTANCE * (instance - 1))][
        :TASKS_PER_INSTANCE
    ]


def predict(name: str, task: str, x: Vector, fidelities: Sequence[float]) -> tuple[Vector, Vector]:
    """The error rate and the training seconds of `x` at each fidelity."""
    scenario, (session, encoding) = SCENARIOS[name], load_surrogate(name)
    numbers, codes = dict(scenario.full_fidelity), [encoding[scenario.task_key][task]]
    for (key, declared), value in zip(scenario.params.items(), x, strict=True):
        if isinstance(declared, list):
            codes.append(encoding[key][declared[int(value)]])
        else:
            numbers[key] = value if declared.is_active(x) else 0
    rows = np.tile(np.float32([numbers[key] for key in scenario.inputs]), (len(fidelities), 1))
    rows[:, scenario.inputs.index(scenario.fidelity_key)] = fidelities
    categorical, numeric = (node.name for node in session.get_inputs())
    feed = {categorical: np.tile(np.int32(codes), (len(rows), 1)), numeric: rows}
    outputs = session.run(None, feed)[0].astype(float)
    accuracy = outputs[:, scenario.accuracy_index] / scenario.accuracy_scale
    return 1 - accuracy, outputs[:, scenario.seconds_index]


def build_objective(name: str, task: str) -> Callable[[Vector], float]:
    scenario = SCENARIOS[name]
    fidelity = [scenario.full_fidelity[scenario.fidelity_key]]
    return lambda x: float(predict(name, task, x, fidelity)[0][0])


def build_problems(instance: int) -> list[Problem]:
    related = {
        name: tuple(build_objective(name, t) for t in get_tasks(name, instance + 1)[:RELATED_COUNT])
        for name in SCENARIOS
    }
    return [
        Problem(
            f"{name}/{task}",
            get_params(name),
            BUDGET,
            build_objective(name, task),
            related=related[name],
        )
        for name in SCENARIOS
        for task in get_tasks(name, instance)
    ]
