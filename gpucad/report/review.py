"""The list of every lesion, which the reports of ``score`` and ``segment`` share.

The page holds the first lesions and their pictures, so it is small and can be sent alone. The rest
lie in a folder beside it, with all that could identify a patient: paths, patients and the
manifest's own columns.
"""

import json
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import xxhash
from markupsafe import Markup

from gpucad.archive.cases import Case
from gpucad.archive.finding.walk import OUTPUT_MARK
from gpucad.lesions import Result, lesion_id
from gpucad.reader_marks import COLUMN, FACT, NOT_A_LESION, is_dismissed, outline_of
from gpucad.report.pages import visible, write_page
from gpucad.tables.formulas import guard

# Sections in the page's order, with each one's share of the pictures when not all get one.
_SECTIONS = {"called": 4, "review": 1, "no-lesion": 1, "dismissed": 1}
_PICTURES_IN_PAGE = 48
_LESIONS_IN_PAGE = 1000
# Few enough that a page in any order loads little, and enough that 100,000 are not 100,000 files.
_PICTURES_IN_PACK = 12
_ERRORS, _CAUSES = 200, 20
_OWN_FILE = re.compile(r"[0-9a-f]{16}-(lesions|manifest|pictures-\d+)\.js")
# A row's columns that a card shows, and their names in review.js.
_SHOWN = {
    **{name: name for name in ("probability", "margin", "confidence", "dice")},
    **{name: name for name in ("findings", "message", "label")},
    "depth_mm": "depth",
    "volume_mm3": "volume",
    FACT: "mark",
}
_ORDERS = {
    "confidence": ("confidence", "Least confident first"),
    "margin": ("threshold", "Nearest the threshold first"),
    "dice": ("dice", "Lowest Dice first"),
    "row": ("input", "In the input's order"),
}


# A lesion's id and number. A scan with no lesion has no number.
Key: TypeAlias = tuple[str, int | None]
# Analyses some of the run's cases again, for their pictures.
Draw: TypeAlias = Callable[[Collection[int]], Iterable[tuple[Case, list[Result]]]]
# Where some bytes wait in the temporary file: their start and their length.
_Kept: TypeAlias = tuple[int, int]


class _Seen(NamedTuple):
    """What only a worker's result tells of a lesion, held until its scores come."""

    card: dict[str, Any]
    case: int | None  # its place in the run, if it can be pictured


class _Entry(NamedTuple):
    """A card. Its ``text`` is JSON."""

    section: int
    order: float
    key: Key
    case: int | None
    text: str
    patient: str
    profile: _Kept

    @property
    def can_be_pictured(self) -> bool:
        """A features table gives no picture, but it does give a volume's profile."""
        return self.case is not None or self.profile[1] > 0


@dataclass(frozen=True)
class Listing:
    """What the template ``review.html`` shows."""

    data: Markup
    total: int
    counts: Counter[str]
    tiles: Mapping[str, str]
    orders: Mapping[str, str]
    errors: list[tuple[str, str]]
    causes: list[tuple[str, int]]
    can_mark: bool
    no_pictures: str


def folder_of(page: Path) -> Path:
    """Return the folder beside a report. Browsers name the folder of a saved page alike."""
    return page.with_name(f"{page.stem}_files")


class Review:
    """Collects cards while results stream past. Pictures wait in a temporary file.

    Give it each case's results with `see`, and then each row of the run's table with `add`.

    Parameters
    ----------
    most_pictures
        How many cards get a picture. All, by default.
    """

    def __init__(self, page: Path, most_pictures: int | None = None) -> None:
        self._page, self._most_pictures = page, most_pictures
        self._cases = self._rows = 0
        self._seen: dict[Key, _Seen] = {}
        self._pictures: dict[Key, _Kept] = {}
        self._entries: list[_Entry] = []
        self._counts: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._errors: list[tuple[str, str]] = []
        self._fields: set[str] = set()
        self._digest = xxhash.xxh3_64()
        page.parent.mkdir(parents=True, exist_ok=True)
        # Beside the report, since the system's temporary folder may be small or in memory.
        self._spool = tempfile.TemporaryFile(dir=page.parent)  # noqa: SIM115

    def close(self) -> None:
        """Delete the temporary file."""
        self._spool.close()

    def see(self, case: Case, results: Sequence[Result], row_a_label: bool = False) -> None:
        """Take in the run's next case. What a reader dismissed gets its card now.

        The case is one row of the manifest, or with ``row_a_label`` one for each of its labels.
        """
        self._keep_pictures(case, results)
        labels = Counter(result.name for result in results)
        rows = {name: self._rows + at * row_a_label for at, name in enumerate(labels)}
        for result in results:
            outline, key = outline_of(result), _key(case, result)
            card = {
                "row": rows[result.name],
                "patient": case.patient or result.facts.get("patient") or case.patient_folder,
                "of": labels[result.name],
                "outline": outline.outline,
                "box": outline.box,
            }
            if outline.box and result.facts["shape"][0] > 1:
                card |= {"shape": result.facts["shape"], "steps": result.facts.get("proportions")}
            is_pictured = result.mask or result.status == "no-lesion"
            self._seen[key] = _Seen(card, self._cases if is_pictured else None)
            if is_dismissed(result):
                self.add({**result.facts, "id": key[0], "lesion": key[1]}, "dismissed")
        self._cases += 1
        self._rows = max(rows.values()) + 1

    def add(
        self, row: Mapping[str, Any], kind: str, order: float = 0.0, profile: object = None
    ) -> None:
        """Make the card of a lesion, or of a scan with none.

        ``row`` has the lesions table's names. A lower ``order`` comes first in a section.
        """
        row = {name: value for name, value in row.items() if _is_given(value)}
        key = row.get("id", ""), row.get("lesion")
        if kind != "dismissed" and row.get(FACT) == NOT_A_LESION:
            return  # It is the row of a case that has only dismissed lesions.
        seen = self._seen.pop(key, _Seen({}, None))
        card = {
            "id": key[0],
            "number": key[1],
            "kind": kind,
            "sizes": [row[name] for name in ("long_mm", "middle_mm", "short_mm") if name in row],
            **{shown: row.get(name) for name, shown in _SHOWN.items()},
            "patient": row.get("group") if row.get("grouped_by") == "patient" else None,
            **seen.card,
        }
        # A mark in the browser lasts while the outline does, and until a manifest brings one.
        known = [key[0], card.get("outline"), card["mark"]]
        fields = {"key": xxhash.xxh3_64_hexdigest(ascii(known).encode())} | {
            name: visible(value) if isinstance(value, str) else value
            for name, value in card.items()
            if _is_given(value) and value != []
        }
        patient = fields.pop("patient", "")
        entry = _Entry(
            list(_SECTIONS).index(kind) if kind in _SECTIONS else 0,
            order if _is_given(order) else 0.0,
            key,
            seen.case,
            _json(fields),
            patient,
            self._keep(_json(profile).encode() if profile else b""),
        )
        self._entries.append(entry)
        self._digest.update(ascii((entry[:2], entry.text, patient)).encode())
        self._counts[kind] += 1
        self._fields.update(fields)

    def add_error(self, case_id: str, cause: str, message: str) -> None:
        """Take in a case that gave no result."""
        self._counts["error"] += 1
        self._causes[cause] += 1
        if len(self._errors) < _ERRORS:
            self._errors.append((case_id, message))

    def write(
        self,
        template: str,
        tiles: Mapping[str, str],
        first_order: str,
        manifest: Mapping[str, Sequence[str]] | None,
        draw: Draw | None,
        no_pictures: str = "",
        **values: object,
    ) -> None:
        """Write the folder, then the page, and then remove an earlier report's files.

        Parameters
        ----------
        tiles
            The title of each kind of card that the command can give.
        manifest
            The columns of the run's cases, which the cards' ``row`` counts. The page saves it
            with new marks. None if there is nothing to mark.
        draw
            Gives the pictures that the results came without.
        """
        entries = sorted(self._entries, key=lambda entry: entry[:2])
        wanted = _by_priority(entries)
        pictured = [rank for rank in wanted if entries[rank].can_be_pictured][: self._most_pictures]
        lacking = {
            entry.case
            for entry in map(entries.__getitem__, pictured)
            if entry.case is not None and entry.key not in self._pictures
        }
        for case, results in draw(lacking) if draw and lacking else ():
            self._keep_pictures(case, results)
        in_page, packs = pictured[:_PICTURES_IN_PAGE], defaultdict(list)
        pack_of = {}
        for at, rank in enumerate(sorted(pictured[_PICTURES_IN_PAGE:])):
            pack_of[rank] = at // _PICTURES_IN_PACK
            packs[pack_of[rank]].append(rank)

        def cards(ranks: Sequence[int], with_patients: bool) -> str:
            texts = []
            for rank in ranks:
                patient = entries[rank].patient if with_patients else ""
                more = f',"pack":{pack_of[rank]}' if rank in pack_of else ""
                more += f',"patient":{_json(patient)}' if patient else ""
                texts.append(f'{entries[rank].text[:-1]},"rank":{rank}{more}}}')
            return f"[{','.join(texts)}]"

        def details(ranks: Sequence[int]) -> str:
            return "{" + ",".join(f'"{rank}":{self._detail(entries[rank])}' for rank in ranks) + "}"

        rows = _json(_rows(manifest)) if manifest else ""
        self._digest.update(f"{self._most_pictures}{rows}".encode())
        folder, token = folder_of(self._page), self._digest.hexdigest()
        if not folder.exists():
            folder.mkdir()
            (folder / OUTPUT_MARK).touch()

        def write_part(name: str, text: str) -> None:
            script = f'gpucadPart("{name}",{text})\n'
            (folder / f"{token}-{name}.js").write_text(script, encoding="ascii")

        write_part("lesions", cards(range(len(entries)), with_patients=True))
        if rows:
            write_part("manifest", rows)
        for number, ranks in packs.items():
            write_part(f"pictures-{number}", details(ranks))

        settings = {
            "folder": folder.name,
            "token": token,
            "identity": xxhash.xxh3_64_hexdigest(bytes(self._page.resolve())),
            "saveAs": f"{self._page.stem}-marks.csv",
            "total": len(entries),
            "canMark": bool(manifest),
            "hasPictures": not no_pictures,
            "isCapped": self._most_pictures is not None,
        }
        first = cards(sorted(wanted[:_LESIONS_IN_PAGE]), with_patients=False)
        data = f'{_json(settings)[:-1]},"lesions":{first},"details":{details(in_page)}}}'
        orders = dict(_ORDERS[field] for field in _ORDERS if field in self._fields)
        listing = Listing(
            # No text can then close the script element that holds it.
            data=Markup(data.replace("<", "\\u003c")),
            total=len(entries),
            counts=self._counts,
            tiles={
                kind: title
                for kind, title in tiles.items()
                if kind != "dismissed" or self._counts[kind]
            },
            orders={"rank": first_order}
            | {order: title for order, title in orders.items() if title != first_order},
            errors=self._errors,
            causes=sorted(self._causes.items(), key=lambda cause: (-cause[1], cause[0]))[:_CAUSES],
            can_mark=bool(manifest),
            no_pictures=no_pictures,
        )
        write_page(template, self._page, "review.js", lesions=listing, **values)
        for path in folder.iterdir():
            if _OWN_FILE.fullmatch(path.name) and not path.name.startswith(token):
                path.unlink()

    def _keep_pictures(self, case: Case, results: Sequence[Result]) -> None:
        for result in results:
            if result.picture:
                self._pictures[_key(case, result)] = self._keep(result.picture)

    def _keep(self, data: bytes) -> _Kept:
        self._digest.update(data)
        return self._spool.tell(), self._spool.write(data)

    def _detail(self, entry: _Entry) -> str:
        members = []
        kept = {"views": self._pictures.get(entry.key, (0, 0)), "profile": entry.profile}
        for name, (start, size) in kept.items():
            self._spool.seek(start)
            members += [f'"{name}":{self._spool.read(size).decode()}'] if size else []
        return "{" + ",".join(members) + "}"


def _key(case: Case, result: Result) -> Key:
    return lesion_id(case.id, result.name), result.number


def _is_given(value: object) -> bool:
    return value is not None and value == value and value != ""


def _by_priority(entries: Sequence[_Entry]) -> list[int]:
    """Order the ranks so that any first few hold the top of every section."""
    shares, seen = list(_SECTIONS.values()), Counter[int]()
    turns = []
    for entry in entries:
        turns.append(seen[entry.section] / shares[entry.section])
        seen[entry.section] += 1
    return sorted(range(len(entries)), key=turns.__getitem__)


def _rows(manifest: Mapping[str, Sequence[str]]) -> list[tuple[str, ...]]:
    """Lay a manifest out as CSV cells: the headings first, and the marks last."""
    columns = dict(manifest)
    columns[COLUMN] = columns.pop(COLUMN, ()) or [""] * len(columns["id"])
    guarded = (guard(pa.array([name, *cells])).to_pylist() for name, cells in columns.items())
    return list(zip(*guarded, strict=True))


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
