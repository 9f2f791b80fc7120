"""Turns a JAX function into an objective with derivatives."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fobo._autodiff import MAX_REVERSE_PASS_COUNT, Inputs, Outputs
from fobo._outcome import Outcome
from fobo._params import Params

__all__ = ["with_gradient", "with_slope"]


def with_gradient(fun: Callable[[Any], Any]) -> Callable[[Params], Outcome]:
    """Returns an objective that also gives the gradient of `fun`, by reverse mode.

    In a space with names, integers and choices reach `fun` as plain Python values. `fun` returns a
    number, one for each objective, `Residuals`, or an `Outcome` with constraints.
    """
    return partial(_evaluate_with_gradient, fun)


def with_slope(fun: Callable[[Any], Any]) -> Callable[[Params, Params], Outcome]:
    """Returns an objective for `jvp=True`, by forward mode, which keeps no tape in memory."""
    return partial(_evaluate_with_slope, fun)


class _TracedCall:
    """`fun` as a function from arrays to arrays, which keeps the rest of its result."""

    outputs: Outputs

    def __init__(self, fun: Callable[[Any], Any], inputs: Inputs) -> None:
        self._fun, self._inputs = fun, inputs

    def __call__(self, *values: Any) -> list[Any]:
        self.outputs = Outputs(self._fun(self._inputs.substitute(values)), _detach)
        # The product makes an integer constant a float, and keeps the precision of a float.
        return [jnp.asarray(value) * 1.0 for value in self.outputs.values]


def _evaluate_with_gradient(fun: Callable[[Any], Any], params: Params) -> Outcome:
    call = _TracedCall(fun, inputs := Inputs(params))
    values, pullback = jax.vjp(call, *inputs.values)

    def pull_back(index: int, cotangent: Any) -> Any:
        cotangents = [cotangent if i == index else jnp.zeros_like(x) for i, x in enumerate(values)]
        return jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, pullback(cotangents))])

    jacobians = [
        _compute_jacobian(partial(pull_back, index), value, inputs.size)
        for index, value in enumerate(values)
    ]
    return call.outputs.attach_gradients(list(map(np.asarray, values)), jacobians, inputs)


def _evaluate_with_slope(fun: Callable[[Any], Any], params: Params, direction: Params) -> Outcome:
    call = _TracedCall(fun, inputs := Inputs(params, direction))
    values, slopes = jax.jvp(call, inputs.values, inputs.tangents)
    return call.outputs.attach_slopes(list(map(np.asarray, values)), list(map(np.asarray, slopes)))


def _compute_jacobian(pull_back: Callable[[Any], Any], value: Any, column_count: int) -> Any:
    shape = (*value.shape, column_count)
    if value.size > max(MAX_REVERSE_PASS_COUNT, column_count):
        # A custom reverse rule, such as a callback, may have no transpose.
        with contextlib.suppress(NotImplementedError, ValueError):
            push_forward = jax.linear_transpose(pull_back, value)
            [columns] = jax.vmap(push_forward)(jnp.eye(column_count))
            return np.moveaxis(np.asarray(columns), 0, -1)
    units = (np.eye(1, value.size, row, value.dtype) for row in range(value.size))
    return np.reshape([pull_back(unit.reshape(value.shape)) for unit in units], shape)


def _detach(value: Any) -> Any:
    """Replaces tracers, which are invalid once the differentiation has ended."""
    return jax.tree_util.tree_map(
        lambda leaf: jax.lax.stop_gradient(leaf) if isinstance(leaf, jax.Array) else leaf, value
    )
