"""Turns a PyTorch function into an objective with derivatives."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from fobo._autodiff import MAX_REVERSE_PASS_COUNT, Inputs, Outputs
from fobo._outcome import Outcome
from fobo._params import Params

__all__ = ["with_gradient", "with_slope"]


def with_gradient(
    fun: Callable[[Any], Any], *, dtype: torch.dtype | None = None
) -> Callable[[Params], Outcome]:
    """Returns an objective that also gives the gradient of `fun`, by reverse mode.

    A box reaches `fun` as one tensor, of `dtype` or PyTorch's default. In a space with names, each
    `Float` is a tensor, and integers and choices are plain Python values. `fun` returns a number,
    one for each objective, `Residuals`, or an `Outcome` with constraints.
    """
    return partial(_evaluate_with_gradient, fun, dtype or torch.get_default_dtype())


def with_slope(
    fun: Callable[[Any], Any], *, dtype: torch.dtype | None = None
) -> Callable[[Params, Params], Outcome]:
    """Returns an objective for `jvp=True`, by forward mode, which keeps no tape in memory."""
    return partial(_evaluate_with_slope, fun, dtype or torch.get_default_dtype())


class _SharedForwardLevel:
    """Keeps PyTorch's forward-mode level open while any thread evaluates a slope.

    The level is global to the process. The outermost `torch.func.jvp` of any thread opens it, and
    on returning erases the tangents of all threads. So the outermost call is made by an idle thread
    that outlasts the evaluations, which can then run concurrently.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._user_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._user_count:
                is_open, self._is_released = threading.Event(), threading.Event()
                events = is_open, self._is_released
                self._thread = threading.Thread(target=self._hold_level, args=events, daemon=True)
                self._thread.start()
                is_open.wait()
            self._user_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._is_released.set()
                self._thread.join()

    @staticmethod
    def _hold_level(is_open: threading.Event, is_released: threading.Event) -> None:
        def wait_for_release(x: Any) -> Any:
            is_open.set()
            is_released.wait()
            return x

        try:
            torch.func.jvp(wait_for_release, (torch.zeros(()),), (torch.zeros(()),))
        finally:
            is_open.set()


_FORWARD_LEVEL = _SharedForwardLevel()


def _evaluate_with_gradient(
    fun: Callable[[Any], Any], dtype: torch.dtype, params: Params
) -> Outcome:
    inputs = Inputs(params)
    # Under a caller's `no_grad`, every result would look constant.
    with torch.inference_mode(False), torch.enable_grad():
        leaves = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in inputs.values]
        outputs = Outputs(fun(inputs.substitute(leaves)), _detach)
        values = list(map(_to_tensor, outputs.values))
        jacobians = [_compute_jacobian(value, leaves, inputs.size) for value in values]
    return outputs.attach_gradients(list(map(_to_array, values)), jacobians, inputs)


def _evaluate_with_slope(
    fun: Callable[[Any], Any], dtype: torch.dtype, params: Params, direction: Params
) -> Outcome:
    inputs, outputs = Inputs(params, direction), []

    def call(*values: Any) -> list[Any]:
        outputs.append(Outputs(fun(inputs.substitute(values[1:])), _detach))
        return list(map(_to_tensor, outputs[0].values))

    # The leading input is unused: `jvp` needs one also when no `Float` is active.
    primals = tuple(torch.tensor(x, dtype=dtype) for x in (0.0, *inputs.values))
    tangents = tuple(torch.tensor(x, dtype=dtype) for x in (0.0, *inputs.tangents))
    with _FORWARD_LEVEL:
        values, slopes = torch.func.jvp(call, primals, tangents)
    return outputs[0].attach_slopes(list(map(_to_array, values)), list(map(_to_array, slopes)))


def _compute_jacobian(value: Any, leaves: list[Any], column_count: int) -> Any:
    """Returns the derivatives of `value`, which are 0 where it does not depend on a leaf."""
    shape, flat = (*value.shape, column_count), value.reshape(-1)
    if not (leaves and value.requires_grad and value.numel()):
        return np.zeros(shape)
    if len(flat) > max(MAX_REVERSE_PASS_COUNT, column_count):
        # A custom backward function may have no derivative, with or without an error.
        with contextlib.suppress(RuntimeError):
            generator = torch.Generator().manual_seed(0)
            cotangent = torch.randn(len(flat), generator=generator).to(flat).requires_grad_()
            pulled = _compute_gradient(flat, leaves, cotangent, create_graph=True)
            columns = torch.stack([_compute_gradient(entry, [cotangent]) for entry in pulled])
            tolerance = torch.finfo(flat.dtype).eps ** 0.5 * columns.norm(dim=1)
            if ((columns @ cotangent - pulled).abs() <= tolerance).all():
                return _to_array(columns.T).reshape(shape)
    return _to_array(torch.stack([_compute_gradient(x, leaves) for x in flat])).reshape(shape)


def _compute_gradient(value: Any, leaves: list[Any], cotangent: Any = None, **options: Any) -> Any:
    partials = torch.autograd.grad(
        value, leaves, cotangent, retain_graph=True, allow_unused=True, **options
    )
    pairs = zip(partials, leaves, strict=True)
    return torch.cat([(torch.zeros_like(x) if d is None else d).reshape(-1) for d, x in pairs])


def _to_tensor(value: Any) -> Any:
    if isinstance(value, list | tuple) and value:
        return torch.stack([_to_tensor(entry).cpu() for entry in value])
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value
    return torch.as_tensor(value, dtype=torch.float64, device="cpu")


def _to_array(tensor: Any) -> Any:
    return tensor.detach().cpu().double().numpy()


def _detach(value: Any) -> Any:
    """Keeps the graph out of the outcome, which an executor may pickle."""
    return value.detach() if isinstance(value, torch.Tensor) else value
