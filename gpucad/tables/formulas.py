"""Keeping text from running as a formula when a spreadsheet opens a CSV file.

Such text is written after an apostrophe. So is text that already has apostrophes before a
formula, which makes the change exactly reversible.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"'*(?: *[=+\-@]|[\t\r\n])"
_NUMBER = r"^[+\-]\d+(?:\.\d+)?$"
_GUARDED = re.compile(f"^'({_FORMULA})")


def guard(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would evaluate."""
    risky = pc.match_substring_regex(texts, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return texts
    risky = pc.and_not(risky, pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def unguard(texts: pa.Array) -> pa.Array:
    """Undo `guard`."""
    if not pc.any(pc.starts_with(texts, "'")).as_py():
        return texts
    return pc.replace_substring_regex(texts, _GUARDED.pattern, r"\1")


def unguard_cell(text: str) -> str:
    """Undo `guard` on one cell."""
    return text[1:] if _GUARDED.match(text) else text
