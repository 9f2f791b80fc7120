"""Tunes a training run from one slope per trial, which PyTorch carries forward through its steps.

Forward mode keeps no tape, so its memory does not grow with the length of the run. For the whole
gradient instead, use `fobo.torch.with_gradient` and leave out `jvp=True`.

The data are Wolberg, Street and Mangasarian's breast cancer records, from scikit-learn.
Needs: pip install torch scikit-learn
"""

import torch
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from torch.nn.functional import softplus

import fobo

STEP_COUNT = 40
features, labels = load_breast_cancer(return_X_y=True)
x_train, x_valid, y_train, y_valid = (
    torch.tensor(part, dtype=torch.float32)
    for part in train_test_split(scale(features), labels, random_state=0)
)


def compute_validation_loss(p):
    """Trains a logistic regression with momentum and weight decay, then scores held-out data."""
    weights = velocity = torch.zeros(x_train.shape[1])
    for _ in range(STEP_COUNT):
        gradient = x_train.T @ (torch.sigmoid(x_train @ weights) - y_train) / len(y_train)
        velocity = p["momentum"] * velocity - p["learning_rate"] * (gradient + p["decay"] * weights)
        weights = weights + velocity
    return softplus((1 - 2 * y_valid) * (x_valid @ weights)).mean()


space = {
    "learning_rate": fobo.Float(1e-3, 3, log=True),
    "momentum": fobo.Float(0, 0.95),
    "decay": fobo.Float(1e-5, 0.3, log=True),
}
result = fobo.minimize(
    fobo.torch.with_slope(compute_validation_loss), space, budget=25, jvp=True, seed=0
)

print(f"validation loss: {result.study.trials[0].value:.4f} at the centre, {result.fun:.4f} tuned")
for name, value in result.x.items():
    print(f"{name:>13} = {value:.4g}")
