"""Records of arrays and numbers, in and out of a filter's `State`."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from maskshed_stages.core.records import State

Record = TypeVar("Record")


def saved(records: Mapping[str, Any]) -> State:
    """Copies of the fields of each record that is not None, under its name."""
    return {
        f"{name}.{key}": np.array(value)
        for name, record in records.items()
        if record
        for key, value in vars(record).items()
    }


def loaded(kind: type[Record], state: State, name: str) -> Record | None:
    values = {
        key.removeprefix(f"{name}."): value.copy() if value.ndim else value.item()
        for key, value in state.items()
        if key.startswith(f"{name}.")
    }
    return kind(**values) if values else None
