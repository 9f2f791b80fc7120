"""Identifies objects that have no distinct name, such as lambdas, by their content."""

import hashlib
import pickle
import sys
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any


def compute_fingerprint(value: Any) -> str | None:
    """A digest that depends on neither the process nor addresses, or None if there is none."""
    digest = hashlib.sha256()
    pickler = _ContentPickler(SimpleNamespace(write=digest.update), protocol=4)
    # The memo would make the bytes depend on which equal strings are one object.
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:  # a cycle, or any error of an object's own __reduce__
        return None
    return digest.hexdigest()[:16]


class _ContentPickler(pickle.Pickler):
    """Writes the code of anonymous functions, which pickle refuses. Its output is only hashed."""

    def reducer_override(self, obj: Any) -> Any:
        content: tuple[Any, ...]
        if isinstance(obj, ModuleType):
            content = (obj.__name__,)
        elif isinstance(obj, CodeType):
            content = obj.co_code, obj.co_consts, obj.co_names
        elif isinstance(obj, FunctionType) and not _is_importable(obj):
            closure = [cell.cell_contents for cell in obj.__closure__ or ()]
            content = obj.__code__, obj.__defaults__, obj.__kwdefaults__, closure
        elif isinstance(obj, type) and "<locals>" in obj.__qualname__:
            content = obj.__module__, obj.__qualname__
        else:
            return NotImplemented
        return tuple, (content,)


def _is_importable(function: FunctionType) -> bool:
    return getattr(sys.modules.get(function.__module__), function.__qualname__, None) is function
