"""Tunes a small network's training run, by differentiating through all of its steps with JAX.

The data are the diabetes records of Efron, Hastie, Johnstone and Tibshirani, from scikit-learn.
Needs: pip install jax scikit-learn
"""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import fobo

STEP_COUNT, HIDDEN_SIZE = 100, 16
x_train, x_valid, y_train, y_valid = train_test_split(
    *map(scale, load_diabetes(return_X_y=True)), random_state=0
)


def compute_error(weights, x, y):
    inner, outer = weights
    return jnp.mean((jnp.tanh(x @ inner) @ outer - y) ** 2)


@jax.jit
def compute_validation_error(p):
    """Trains by gradient descent with momentum and weight decay, then scores on held-out data."""

    def take_step(state, _):
        weights, velocity = state
        gradient = jax.grad(compute_error)(weights, x_train, y_train)
        decayed_gradient = jax.tree.map(lambda g, w: g + p["decay"] * w, gradient, weights)
        velocity = jax.tree.map(
            lambda v, g: p["momentum"] * v - p["learning_rate"] * g, velocity, decayed_gradient
        )
        return (jax.tree.map(jnp.add, weights, velocity), velocity), None

    inner = p["init_scale"] * jax.random.normal(jax.random.key(0), (x_train.shape[1], HIDDEN_SIZE))
    weights = inner, jnp.zeros(HIDDEN_SIZE)
    initial_velocity = jax.tree.map(jnp.zeros_like, weights)
    (weights, _), _ = jax.lax.scan(take_step, (weights, initial_velocity), length=STEP_COUNT)
    return compute_error(weights, x_valid, y_valid)


space = {
    "learning_rate": fobo.Float(1e-4, 0.3, log=True),
    "momentum": fobo.Float(0, 0.95),
    "decay": fobo.Float(1e-4, 1, log=True),
    "init_scale": fobo.Float(0.01, 3, log=True),
}
result = fobo.minimize(fobo.jax.with_gradient(compute_validation_error), space, budget=30, seed=0)

print(f"validation error: {result.study.trials[0].value:.4f} at the centre, {result.fun:.4f} tuned")
for name, value in result.x.items():
    print(f"{name:>13} = {value:.4g}")
