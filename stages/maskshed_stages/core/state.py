"""Records in and out of a filter's `State`. They hold arrays, numbers, enums, records and lists."""

from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from maskshed_stages.core.records import Array, State

Record = TypeVar("Record")

_field_types = cache(get_type_hints)


def to_state(value: Any, name: str) -> State:
    """Copies of all that a value holds, under dotted names."""
    if value is None:
        return {}
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, list):
        parts = {str(index): item for index, item in enumerate(value)}
    else:
        return {name: np.array(value)}
    state = {name: np.array(len(parts))}
    for key, part in parts.items():
        state |= to_state(part, f"{name}.{key}")
    return state


def from_state(kind: type[Record], state: State, name: str) -> Record:
    return _read(kind, state, name)


def _read(kind: Any, state: State, name: str) -> Any:
    if name not in state:
        return None
    if get_origin(kind) is UnionType:  # With None, which is listed last.
        kind = get_args(kind)[0]
    if is_dataclass(kind):
        assert isinstance(kind, type)
        return kind(**{key: _read(part, state, f"{name}.{key}") for key, part in _field_types(kind).items()})
    if get_origin(kind) is list:
        return [_read(get_args(kind)[0], state, f"{name}.{index}") for index in range(state[name])]
    return state[name].copy() if kind == Array else kind(state[name].item())
