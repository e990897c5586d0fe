"""Keeping cached properties out of pickles and copies."""

from dataclasses import fields
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class derived(cached_property[T]):
    """A cached property that is worked out from weights, which a module's user may train."""


class FieldsOnly:
    """For a dataclass with cached properties, so that using one never changes its pickle."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
