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
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.filters["percent"] = _percent
    page = environment.get_template(template).render(version=__version__, **values)
    with atomic_path(path) as draft:
        # A file name that is not valid UTF-8 reaches here with lone surrogates.
        draft.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")


def _percent(probability: float) -> str:
    """Format a probability without rounding it to a certainty."""
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"
