"""What a worker sends back for a case, in the form that the journal stores."""

import json
from collections.abc import Sequence
from math import nan
from typing import Literal, NamedTuple, TypeAlias

from gpucad.errors import CaseError

# Only `done` is final. A `suspect` may have crashed or hung a process, so only a worker retries it.
State: TypeAlias = Literal["done", "failed", "suspect"]


class Lesion(NamedTuple):
    """What is known of one lesion, besides its samples. A case has one, unless it is a label map.

    Attributes
    ----------
    part
        What follows the case's id: ``#2`` for label 2 of a label map, else nothing.
    samples
        How many of the outcome's samples are this lesion's.
    draft
        The name of the mask that was written, if one was.
    """

    part: str = ""
    status: str = "ok"
    message: str = ""
    samples: int = 0
    patient: str = ""
    spacing_z: float = nan
    spacing_y: float = nan
    spacing_x: float = nan
    digest: str = ""
    grey_mapping: str = ""
    overlay_share: float = nan
    volume_mm3: float = nan
    confidence: float = nan
    dice: float = nan
    draft: str = ""

    def failing(self, error: CaseError) -> "Lesion":
        """Return this lesion with an error's status, and its text as one printable line."""
        line = " ".join(str(error).split()).encode(errors="replace").decode()
        return self._replace(status=error.status, message=line)


class Outcome(NamedTuple):
    """A row of the journal.

    Attributes
    ----------
    lesions
        JSON: an array of `Lesion` arrays.
    samples
        Little-endian float64, a row a sample: slice, counted pixels, then the features.
    companions
        See `gpucad.engine.keys.stamp_companions`.
    """

    key: bytes
    state: State
    lesions: str
    samples: bytes
    companions: str = ""


def outcome_of(key: bytes, lesions: Sequence[Lesion], samples: bytes = b"") -> Outcome:
    """Pack a case's lesions. One error among them has the next run try the case again."""
    failed = any(lesion.status == "error" for lesion in lesions)
    return Outcome(key, "failed" if failed else "done", json.dumps(lesions), samples)


def suspect(key: bytes, error: CaseError) -> Outcome:
    """Return the outcome of a case that its process did not survive."""
    return outcome_of(key, [Lesion().failing(error)])._replace(state="suspect")


def lesions_of(outcome: Outcome) -> list[Lesion]:
    """Unpack an outcome's lesions."""
    return [Lesion._make(fields) for fields in json.loads(outcome.lesions)]


def as_case_error(error: Exception) -> CaseError:
    """Turn whatever one case raised into the error of its row."""
    if isinstance(error, CaseError):
        # Its traceback would keep the case's pixels alive.
        return error.with_traceback(None)
    if isinstance(error, MemoryError):
        return CaseError("out of memory", str(error))
    return CaseError("unexpected error", f"{type(error).__name__}: {error}")
