"""A Bayesian optimizer that uses gradients, and cannot lose badly to random search.

`minimize` and `maximize` do a whole run, and a `Study` does it step by step. The modules `optuna`,
`scipy`, `sklearn`, `jax`, `torch`, `ray` and `openmdao` adapt it to those libraries, and load on
first use.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from fobo import _core
from fobo._analysis import Advantage, Interval, Model, Prediction, Recommendation, Stationarity
from fobo._check import Comparison, GradientCheck, check_gradient
from fobo._core import Exhausted, NoResult, StoreError
from fobo._evaluation import get_current_trial
from fobo._minimize import last_study, maximize, minimize
from fobo._outcome import Constraint, Outcome, Residuals
from fobo._params import Candidates, Choice, Fidelity, Float, Int, Linear
from fobo._study import Result, Study
from fobo._trial import Trial

__all__ = [
    "Advantage",
    "Candidates",
    "Choice",
    "Comparison",
    "Constraint",
    "Exhausted",
    "Fidelity",
    "Float",
    "GradientCheck",
    "Int",
    "Interval",
    "Linear",
    "Model",
    "NoResult",
    "Outcome",
    "Prediction",
    "Recommendation",
    "Residuals",
    "Result",
    "Stationarity",
    "StoreError",
    "Study",
    "Trial",
    "check_gradient",
    "get_current_trial",
    "last_study",
    "maximize",
    "minimize",
]
__version__ = _core.VERSION

if TYPE_CHECKING:
    from fobo import jax as jax
    from fobo import openmdao as openmdao
    from fobo import optuna as optuna
    from fobo import ray as ray
    from fobo import scipy as scipy
    from fobo import sklearn as sklearn
    from fobo import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        if name in ("jax", "openmdao", "optuna", "ray", "scipy", "sklearn", "torch"):
            return importlib.import_module(f"fobo.{name}")
        raise AttributeError(f"module 'fobo' has no attribute {name!r}")
