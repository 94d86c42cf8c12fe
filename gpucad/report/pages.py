"""Filling a template. Every value is escaped, so users' text stays text."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gpucad.atomic import atomic_path
from gpucad.version import __version__


def write_page(template: str, path: Path, **values: object) -> None:
    """Write one HTML file, which needs no other file and runs no script."""
    environment = Environment(
        loader=PackageLoader("gpucad.report"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.filters["percent"] = _percent
    page = environment.get_template(template).render(version=__version__, **values)
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", newline="\n")


def _visible(value: object) -> object:
    """Spell out what would hide or reorder part of a name, and bytes that were not UTF-8."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return "".join(c if c.isprintable() or c.isspace() else ascii(c)[1:-1] for c in value)


def _percent(probability: float) -> str:
    """Format a probability without rounding it to a certainty."""
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"
