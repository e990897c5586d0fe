"""Checks of an estimator's parameters. Each failure is a ValueError that names the parameter."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    integer: bool = False,
    above: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a finite number from `low` (excluded if `above`) to `high`, or one of `also`."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)  # type: ignore[arg-type]
        if math.isfinite(number) and low <= number <= high and not (above and number == low):
            return
    bounds = [f"{'above' if above else 'at least'} {low:,}"] if low > -math.inf else []
    bounds += [f"at most {high:,}"] if high < math.inf else []
    wanted = f"{'a whole number' if integer else 'a number'} {' and '.join(bounds)}".strip()
    others = "".join(f", or {other!r}" for other in also)
    raise ValueError(f"{name} must be {wanted}{others}; got {value!r}")


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}")


def check_each(
    parameters: Mapping[str, Any],
    numbers: Mapping[str, Mapping[str, Any]],
    choices: Mapping[str, Collection[str | None]],
    flags: Collection[str],
) -> None:
    """Check the `parameters` that the tables name. `numbers` holds `check_number`'s arguments."""
    for name, value in parameters.items():
        if name in numbers:
            check_number(name, value, **numbers[name])
        elif name in choices:
            check_choice(name, value, choices[name])
        elif name in flags:
            check_flag(name, value)
