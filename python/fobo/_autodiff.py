"""What the JAX and PyTorch wrappers share: which inputs and which outputs are differentiated."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fobo._numbers import describe
from fobo._objective import CONSTANT_NAMES
from fobo._outcome import Constraint, Outcome, Residuals
from fobo._params import Params

# Reverse mode takes one pass for each row of a Jacobian. With more rows than this, and more than
# columns, it pays to transpose the reverse pass and take one pass for each column.
MAX_REVERSE_PASS_COUNT = 32


class Inputs:
    """A point, split into the arrays to differentiate by and the constant rest."""

    def __init__(self, params: Params, direction: Params | None = None) -> None:
        self._params, self._names = params, None
        self.values, self.tangents = [params], [direction]
        if isinstance(params, dict):
            if direction is None:
                floats = (k for k, x in params.items() if _is_float(x))
                self._names = [name for name in floats if name not in CONSTANT_NAMES.get()]
            else:
                self._names = list(direction)
                self.tangents = list(direction.values())
            self.values = [params[name] for name in self._names]

    @property
    def size(self) -> int:
        """The number of columns of a Jacobian."""
        return sum(np.size(value) for value in self.values)

    def substitute(self, values: Iterable[Any]) -> Params:
        """Returns the point with `values` in place of `self.values`."""
        if self._names is None:
            [value] = values
            return value
        return self._params | dict(zip(self._names, values, strict=True))

    def label_columns(self, jacobian: Any) -> Any:
        """Returns a gradient or Jacobian, whose last axis has `size` entries, as fobo takes it."""
        if self._names is None:
            return jacobian
        ends = np.cumsum([np.size(value) for value in self.values])
        return {
            name: jacobian[..., end - np.size(x) : end].reshape(jacobian.shape[:-1] + np.shape(x))
            for name, x, end in zip(self._names, self.values, ends, strict=True)
        }


class Outputs:
    """A function's result, split into the arrays to differentiate and the rest."""

    def __init__(self, returned: Any, detach: Callable[[Any], Any]) -> None:
        outcome = returned if isinstance(returned, Outcome) else Outcome(returned)
        if outcome.value is None or isinstance(outcome.value, str | dict):
            raise TypeError(f"the objective must return a number, got {describe(outcome.value)}")
        self._outcome = replace(outcome, info={k: detach(x) for k, x in outcome.info.items()})
        given = outcome.constraints
        self._constraints = [
            constraint if isinstance(constraint, Constraint) else Constraint(constraint)
            for constraint in ([given] if isinstance(given, Constraint) else given)
        ]
        self._has_residuals = isinstance(outcome.value, Residuals)
        objective = outcome.value.residuals if self._has_residuals else outcome.value
        self.values = [objective, *(constraint.value for constraint in self._constraints)]

    def attach_gradients(self, values: list[Any], jacobians: list[Any], inputs: Inputs) -> Outcome:
        """Returns the outcome, given a value and a Jacobian for each of `self.values`."""
        matrices = [
            jacobian.reshape(value.size, inputs.size) if value.ndim else jacobian
            for value, jacobian in zip(values, jacobians, strict=True)
        ]
        value, gradients = values[0], list(map(inputs.label_columns, matrices))
        if self._has_residuals:
            value, gradients[0] = Residuals(value, gradients[0]), None
        elif value.ndim:
            rows = list(map(inputs.label_columns, matrices[0]))
            gradients[0] = rows if len(rows) > 1 else rows[0]
        return self._attach([value, *values[1:]], "gradient", gradients)

    def attach_slopes(self, values: list[Any], slopes: list[Any]) -> Outcome:
        """Returns the outcome, given a value and a slope for each of `self.values`."""
        if self._has_residuals:
            # One slope gives no Jacobian, so only the sum of squares is reported.
            residuals = values[0].astype(float)
            values = [np.vdot(residuals, residuals), *values[1:]]
            slopes = [2 * np.vdot(residuals, slopes[0]), *slopes[1:]]
        return self._attach(values, "slope", slopes)

    def _attach(self, values: list[Any], field: str, derivatives: list[Any]) -> Outcome:
        changes = [{"value": x, field: d} for x, d in zip(values, derivatives, strict=True)]
        constraints = zip(self._constraints, changes[1:], strict=True)
        updated = [replace(constraint, **change) for constraint, change in constraints]
        return replace(self._outcome, **changes[0], constraints=updated)


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
