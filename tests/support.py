"""Objectives, and a quiet way to run them."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import fobo

BOX = [(-1.0, 1.0)] * 2
STEP_COUNT = 9

minimize = partial(fobo.minimize, seed=0, progress=False)
maximize = partial(fobo.maximize, seed=0, progress=False)


def sphere(x):
    return float(np.sum((x - 0.3) ** 2))


def sphere_with_gradient(x):
    return sphere(x), 2 * (x - 0.3)


def list_points(study):
    return [trial.params.tolist() for trial in study.trials]


def list_states(study):
    return [trial.state for trial in study.trials]


@dataclass(frozen=True)
class Training:
    """A generator objective whose curves never cross. It logs what it does, from any process."""

    log_directory: Path

    @staticmethod
    def list_values(x):
        return [math.cos(40 * x[0]) + x[0] + 0.01 / step for step in range(1, STEP_COUNT + 1)]

    def __call__(self, x):
        path = self.log_directory / f"{fobo.get_current_trial().number}.log"
        with path.open("a", buffering=1) as log:
            try:
                for value in self.list_values(x):
                    print("step", file=log)
                    yield value
            finally:
                print("closed", file=log)

    def read_log(self, number):
        return (self.log_directory / f"{number}.log").read_text().split()


def assert_curves_are_exact(study, training=None):
    """Each trial has the start of its true curve, and each step was computed once."""
    for trial in study.trials:
        values = Training.list_values(trial.params)[: trial.step_count]
        assert trial.curve == list(enumerate(values, 1))
        assert trial.value == min(values)
        assert (trial.state == "complete") == (trial.step_count == STEP_COUNT)
        assert not training or training.read_log(trial.number) == ["step"] * len(values) + [
            "closed"
        ]
