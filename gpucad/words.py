"""The closed vocabularies that commands, tables and models share."""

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


def check_word(kind: str, word: object, vocabulary: object) -> None:
    """Refuse a word that is not in one of the vocabularies above."""
    if word not in get_args(vocabulary):
        raise InputError(f"unknown {kind} {word!r}: choose from {', '.join(get_args(vocabulary))}")
