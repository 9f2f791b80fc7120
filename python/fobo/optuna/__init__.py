"""fobo as an Optuna sampler and pruner, and a study's conversion to Optuna."""

from fobo.optuna._export import to_optuna
from fobo.optuna._gradient import set_gradient
from fobo.optuna._pruner import FoboPruner
from fobo.optuna._sampler import FoboSampler

__all__ = ["FoboPruner", "FoboSampler", "set_gradient", "to_optuna"]
