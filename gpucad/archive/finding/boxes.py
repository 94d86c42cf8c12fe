"""The boxes in a table, under the headings that annotation tools and public sets give them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from gpucad.archive.cases import Box
from gpucad.errors import InputError
from gpucad.tables.sheets import Row, Sheet, fold_heading


class _Spelling(NamedTuple):
    """How a box is given, and the folded headings of its x, y, x, y and perhaps z, z."""

    form: Literal["corners", "corner and size", "centre and size"]
    headings: Sequence[str]


# Corners are tried first. In a table that has them, width and height describe the image.
_SPELLINGS = (
    _Spelling("corners", Box._fields),
    _Spelling("corners", ("xmin", "ymin", "xmax", "ymax", "zmin", "zmax")),
    _Spelling("corners", ("minx", "miny", "maxx", "maxy", "minz", "maxz")),
    _Spelling("corners", ("x1", "y1", "x2", "y2", "z1", "z2")),
    _Spelling("corners", ("left", "top", "right", "bottom")),
    _Spelling("corner and size", ("x", "y", "w", "h", "z", "d")),
    _Spelling("corner and size", ("x", "y", "width", "height", "z", "depth")),
    _Spelling("corner and size", ("left", "top", "width", "height")),
    _Spelling("centre and size", ("cx", "cy", "lenx", "leny", "cz", "lenz")),
    _Spelling("centre and size", ("cx", "cy", "w", "h", "cz", "d")),
    _Spelling("centre and size", ("xcenter", "ycenter", "width", "height", "zcenter", "depth")),
)
# One cell that lists four numbers. Its heading may not say whether they are corners or sizes.
_LISTS: Mapping[str, _Spelling | None] = {
    "xyxy": _SPELLINGS[0],
    "xywh": _Spelling("corner and size", ("x", "y", "width", "height")),
    "bbox": None,
    "boundingbox": None,
}
_PREFIX = re.compile("^(?:bbox|box|roi)(?=.)")
# 1,234 and 1.234 are each a thousand times the other in some country.
_COORDINATE = re.compile(r"(?![1-9][.,]\d{3}$)-?\d{1,9}([.,]\d+)?([eE][+-]?\d\d?)?")


def read_boxes(sheet: Sheet) -> dict[int, Box]:
    """Return the box of each row that has one, by the row's number."""
    folded = {fold_heading(name): name for name in sheet.columns}
    # With a prefix, bbox_width goes before the image's width.
    columns = folded | {
        _PREFIX.sub("", key): name for key, name in folded.items() if key != _PREFIX.sub("", key)
    }
    spelling = next((one for one in _SPELLINGS if columns.keys() >= {*one.headings[:4]}), None)
    listed = next((key for key in _LISTS if key in columns), None)
    if spelling is None and listed:
        lists = {row.number: _listed(sheet, row, columns[listed]) for row in sheet.rows}
        given = {number: found for number, found in lists.items() if found}
        spelling = _LISTS[listed] or _list_spelling(sheet, columns[listed], given)
    else:
        # A table with only some of x0, y0, x1 and y1 has an incomplete box, which is an error.
        spelling = spelling or _SPELLINGS[0]
        names = [columns.get(heading, heading) for heading in spelling.headings]
        if set(names).isdisjoint(sheet.columns):
            return {}
        given = {row.number: found for row in sheet.rows if (found := _numbers(sheet, row, names))}
    if given and all(0 < max(numbers) <= 1 and numbers[2] % 1 for numbers in given.values()):
        raise InputError(f"{sheet.path} gives boxes as fractions of the image: give pixels")
    return {number: _box(numbers, spelling) for number, numbers in given.items()}


def _numbers(sheet: Sheet, row: Row, names: Sequence[str]) -> list[float]:
    cells = [row.value(name) for name in names]
    if not any(cells):
        return []
    used = list(zip(names, cells, strict=True))[: 6 if any(cells[4:]) else 4]
    return [_number(sheet, row, name, cell) for name, cell in used]


def _number(sheet: Sheet, row: Row, name: str, cell: str) -> float:
    if not cell:
        raise sheet.fault(row, f"the box has no {name}")
    if not _COORDINATE.fullmatch(cell):
        raise sheet.fault(row, f"{name} is {cell!r}: give a whole number of pixels")
    return float(cell.replace(",", "."))


def _listed(sheet: Sheet, row: Row, name: str) -> list[float]:
    cells = re.findall(r"[^\s,;()\[\]]+", row.value(name))
    if len(cells) not in (0, 4):
        raise sheet.fault(row, f"{name} is {row.value(name)!r}: give four numbers")
    return [_number(sheet, row, name, cell) for cell in cells]


def _list_spelling(sheet: Sheet, name: str, given: Mapping[int, list[float]]) -> _Spelling:
    """The last two numbers are a size if any row could not be corners, and in BUS-BRA's table."""
    is_bus_bra = {"BBOX", "Histology"} <= set(sheet.columns)
    if not given or is_bus_bra or any(w <= x or h <= y for x, y, w, h in given.values()):
        return _Spelling("corner and size", ())
    raise InputError(
        f"{sheet.path}: the last two numbers of {name} may be a corner or a size, so head that "
        "column bbox_xyxy or bbox_xywh"
    )


def _box(numbers: list[float], spelling: _Spelling) -> Box:
    """Fractions round outwards."""
    edges = []
    for low, high in (numbers[0:3:2], numbers[1:4:2], *([numbers[4:]] if numbers[4:] else [])):
        if spelling.form == "centre and size":
            low -= high / 2
        if spelling.form != "corners":
            high += low
        edges.append((math.floor(low), math.ceil(high)))
    (x0, x1), (y0, y1), *depth = edges
    return Box(x0, y0, x1, y1, *(depth[0] if depth else ()))
