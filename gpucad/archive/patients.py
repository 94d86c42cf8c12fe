"""The pseudonym that stands for a header's patient id in every output.

It is keyed with the user's secret, since hospital ids are short enough to try them all. It reads
``patient-<secret's mark>-<digest>``, so that pseudonyms made with two secrets are never taken for
two patients. Release 0.1 wrote ``patient-<digest>`` with no key. That is what gets keyed here, so
its tables can be joined with today's.
"""

import errno
import hashlib
import hmac
import os
import re
import secrets
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpucad.archive.names import IMAGE_SUFFIXES
from gpucad.errors import CaseError, InputError

if TYPE_CHECKING:
    import pandas as pd

SECRET_VARIABLE = "GPUCAD_SECRET_FILE"

_BAD_SECRET = "unusable secret"
_SHORTEST_SECRET = 16
_PSEUDONYM = re.compile(r"patient-(?:(?P<mark>[0-9a-f]{6})-)?[0-9a-f]{16}")
# What scanners and anonymisers write in place of an id, in capitals and without punctuation.
_PLACEHOLDER = re.compile(
    rb"(|0+|X+|ANON|ANONYM(OUS|I[SZ]ED)?|UNKNOWN|NO|NONE|NULL|NAN?|EMPTY|BLANK|DEFAULT|DUMMY|TEST"
    rb"|REMOVED|REDACTED|DEIDENTIFIED|UNSPECIFIED|NOTAVAILABLE)(PATIENT)?(ID)?"
)

_adopted: bytes | None = None


def pseudonym(patient_id: bytes) -> str | None:
    """Return a name that depends on the id and the secret, or None for a blank or placeholder."""
    unkeyed = _unkeyed(patient_id)
    return unkeyed and _keyed(unkeyed, secret())


def may_name_patient(image: Path) -> bool:
    """Whether a file may be DICOM, which has any name but that of another format."""
    return not image.name.lower().endswith(IMAGE_SUFFIXES)


def is_outdated(name: str) -> bool:
    """Whether a name is a pseudonym that was made with another secret, or with none."""
    found = _PSEUDONYM.fullmatch(name)
    return found is not None and found["mark"] != _mark(secret())


def with_one_pseudonym_each(groups: "pd.Series") -> "pd.Series":
    """Return a table's groups after the replacements of `same_patients`."""
    renamed = same_patients(groups.unique())
    return groups.map(lambda name: renamed.get(name, name)) if renamed else groups


def same_patients(names: Iterable[str]) -> dict[str, str]:
    """Return the names to replace so that each patient in a table goes by one pseudonym.

    Raises
    ------
    InputError
        If pseudonyms of different kinds cannot be matched, so that one patient might pass for two.
    """
    by_mark: dict[str | None, set[str]] = {}
    for name in names:
        if found := _PSEUDONYM.fullmatch(name):
            by_mark.setdefault(found["mark"], set()).add(name)
    if len(by_mark) < 2:
        return {}
    if by_mark.keys() == {None, _mark(secret())}:
        return {name: _keyed(name, secret()) for name in by_mark[None]}
    first, second, *_ = sorted(min(alike) for alike in by_mark.values())
    raise InputError(
        f"patients such as {first} and {second} got their pseudonyms from different secrets, so "
        f"one patient could pass for two: measure every part with one {SECRET_VARIABLE}"
    )


def secret() -> bytes:
    """Return the user's secret, which is made on first use."""
    if _adopted:
        return _adopted
    if named := os.environ.get(SECRET_VARIABLE):
        return _stored_secret(named, is_named=True)
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    return _stored_secret(f"{folder}/gpucad/secret", is_named=False)


def adopt_secret(coordinators: bytes) -> None:
    """Have this process, a cluster's worker, use the secret of the run that it works for."""
    global _adopted
    _adopted = coordinators


@cache
def _stored_secret(name: str, is_named: bool) -> bytes:
    path = Path(name)
    try:
        if not os.access(path, os.F_OK):
            _make_secret(path)
        stored = path.read_bytes().strip()
    except OSError as error:
        if is_named or os.access(path, os.F_OK):
            raise CaseError(_BAD_SECRET, f"{path}: {error.strerror}") from None
        # A container's user often has no home folder.
        print(
            f"Cannot keep a secret in {path}, so patients' pseudonyms hold for this run alone. "
            f"To keep them, set {SECRET_VARIABLE}.",
            file=sys.stderr,
        )
        return secrets.token_bytes()
    if len(stored) < _SHORTEST_SECRET:
        raise CaseError(_BAD_SECRET, f"{path} must hold at least {_SHORTEST_SECRET} characters")
    return stored


def _make_secret(path: Path) -> None:
    """Linking a finished file of mode 600 lets runs that start together agree on one secret."""
    if path.parts[0] == "~":
        raise FileNotFoundError(errno.ENOENT, "the home folder is unknown")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        print(secrets.token_hex(), file=draft, flush=True)
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)


@lru_cache(maxsize=4096)
def _unkeyed(patient_id: bytes) -> str | None:
    patient_id = patient_id.strip(b"\0 \t").upper()
    if _PLACEHOLDER.fullmatch(re.sub(rb"[^0-9A-Z\x80-\xff]", b"", patient_id)):
        return None
    digest = hashlib.scrypt(patient_id, salt=b"gpucad patient", n=256, r=8, p=1, dklen=8)
    return f"patient-{digest.hex()}"


def _keyed(unkeyed: str, key: bytes) -> str:
    return f"patient-{_mark(key)}-{hmac.digest(key, unkeyed.encode(), 'sha256')[:8].hex()}"


@cache
def _mark(key: bytes) -> str:
    return hmac.digest(key, b"mark", "sha256")[:3].hex()
