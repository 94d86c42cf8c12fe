"""Filling a template. Every value is escaped, so users' text stays text."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gpucad.atomic import atomic_path
from gpucad.version import __version__


def write_page(template: str, path: Path, script: str = "", **values: object) -> None:
    """Write one HTML file. The browser runs no script but the one named, and those it loads."""
    loader = PackageLoader("gpucad.report")
    environment = Environment(
        loader=loader,
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.filters["percent"] = _percent
    # A browser hashes the script with its line ends as they are written.
    source = loader.get_source(environment, script)[0].replace("\r\n", "\n") if script else ""
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    page = environment.get_template(template).render(
        version=__version__, script=Markup(source), script_digest=digest, **values
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", newline="\n")


def _shown(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def visible(value: str) -> str:
    """Spell out what would hide or reorder part of a name, and bytes that were not UTF-8."""
    if value.isprintable():
        return value
    return "".join(c if c.isprintable() or c.isspace() else ascii(c)[1:-1] for c in value)


def _percent(probability: float) -> str:
    """Format a probability without rounding it to a certainty."""
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"
