"""The pseudonym that stands for a header's patient id in every output."""

import hashlib
import re
from functools import lru_cache

# What scanners and anonymisers write in place of an id, in capitals and without punctuation.
_PLACEHOLDER = re.compile(
    rb"(|0+|X+|ANON|ANONYM(OUS|I[SZ]ED)?|UNKNOWN|NO|NONE|NULL|NAN?|EMPTY|BLANK|DEFAULT|DUMMY|TEST"
    rb"|REMOVED|REDACTED|DEIDENTIFIED|UNSPECIFIED|NOTAVAILABLE)(PATIENT)?(ID)?"
)


@lru_cache(maxsize=4096)
def pseudonym(patient_id: bytes) -> str | None:
    """Return a name that depends on the id alone, or None if the id is blank or a placeholder.

    The hash is a slow one, which makes trying ids against an output dearer but not impossible.
    """
    patient_id = patient_id.strip(b"\0 \t").upper()
    if _PLACEHOLDER.fullmatch(re.sub(rb"[^0-9A-Z\x80-\xff]", b"", patient_id)):
        return None
    digest = hashlib.scrypt(patient_id, salt=b"gpucad patient", n=256, r=8, p=1, dklen=8)
    return f"patient-{digest.hex()}"
