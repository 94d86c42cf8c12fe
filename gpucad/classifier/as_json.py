"""Frozen dataclasses of numbers, text and arrays, to and from JSON's types."""

import hashlib
import json
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from gpucad.arrays import Floats


def to_json(record: Any) -> str:
    """Write a dictionary of records with a line for each key. Floats keep every bit."""
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, default=_plain, allow_nan=False)}"
        for key, value in record.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def members(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name, without copying them.

    A field that has its default is left out, so that adding one changes no stored record's digest.
    """
    values = ((field, getattr(record, field.name)) for field in fields(record))
    return {
        field.name: value
        for field, value in values
        if type(value) is not type(field.default) or value != field.default
    }


def checksum(record: Any) -> str:
    """Return the SHA-256 of a record's values, which laying its JSON out anew does not change."""

    def summary(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            # Adding 0 turns -0.0, which some JSON writers drop, into 0.0.
            return value.shape, hashlib.sha256((value + 0.0).astype("<f8").tobytes()).hexdigest()
        return members(value)

    return hashlib.sha256(json.dumps(record, default=summary).encode()).hexdigest()


def from_json(kind: Any, value: Any, where: str = "") -> Any:
    """Build a value of an annotated type from parsed JSON.

    Raises
    ------
    ValueError
        Naming the first part that is missing or does not fit its type.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        parts = {}
        optional = {field.name for field in fields(kind) if field.default is not MISSING}
        for name, hint in get_type_hints(kind).items():
            path = f"{where}.{name}".lstrip(".")
            if name in value:
                parts[name] = from_json(hint, value[name], path)
            elif name not in optional:
                raise ValueError(f"{path} is missing")
        return kind(**parts)
    if origin is UnionType:
        return None if value is None else from_json(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        if arguments[1] is Ellipsis or len(value) == len(arguments):
            return tuple(from_json(arguments[0], item, where) for item in value)
    elif kind == Floats and isinstance(value, list):
        if (array := _finite_array(value)) is not None:
            return array
    elif kind is float and type(value) in (int, float):
        if _finite_array([value]) is not None:
            return float(value)
    elif type(value) is kind or (origin is Literal and value in arguments):
        return value
    raise ValueError(f"{where} has an impossible value")


def _finite_array(value: list[Any]) -> Floats | None:
    try:
        array = np.array(value, np.float64)
    except (ValueError, TypeError, OverflowError):
        return None
    return array if np.isfinite(array).all() else None


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else members(value)
