"""NumPy's integers overflow where Python's do not, and JSON, torch and networkx refuse them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def python_integers(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Pass a function Python's integers in place of NumPy's."""

    def plain(value: Any) -> Any:
        return int(value) if isinstance(value, np.integer) else value

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Result:
        return function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})

    return wrapper
