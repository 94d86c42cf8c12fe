"""The values that options such as ``--region`` take, which tables and models record too."""

from typing import Literal, TypeAlias, get_args

from gpucad.errors import InputError

BackendName: TypeAlias = Literal["auto", "cpu", "cuda"]
Label: TypeAlias = Literal["benign", "malignant"]
# Where the probe lies in a stored array: beside its first or last row, column or slice.
Probe: TypeAlias = Literal["top", "bottom", "left", "right", "first", "last"]
Recipe: TypeAlias = Literal["ovarian", "breast", "full", "volume"]
Region: TypeAlias = Literal["mask", "box", "auto", "field"]
SvmKernel: TypeAlias = Literal["linear", "poly", "rbf", "sigmoid"]

# The regions whose contour gpucad computes.
COMPUTED: tuple[Region, ...] = ("box", "auto")


def check_choice(option: str, value: object, choices: object) -> None:
    """Refuse a value that is not among the choices of one of the types above."""
    if value not in get_args(choices):
        raise InputError(f"unknown {option} {value!r}: choose from {', '.join(get_args(choices))}")
