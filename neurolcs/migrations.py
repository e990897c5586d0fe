"""Bringing a model file of an earlier format up to today's, one version at a time.

A migration changes a file's parameters, state and tensors in place. It spells out every name
that it touches and imports nothing from the package, so later changes to the code can't alter it.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Json = dict[str, Any]
Migration = Callable[[str, Json, Json, dict[str, Tensor]], None]

#: the entry at place i takes a file from version i + 1 to the next
MIGRATIONS: list[Migration] = []
