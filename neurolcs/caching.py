"""Keeping cached properties out of pickles and copies."""

from dataclasses import fields
from typing import Any


class FieldsOnly:
    """For a dataclass with cached properties, so that using one never changes its pickle."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
