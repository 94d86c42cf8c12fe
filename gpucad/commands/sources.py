"""Where a command's features come from: measured from an archive, or read from their table."""

from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from gpucad.archive.axes import check_axis
from gpucad.archive.cases import Case, whole_scans
from gpucad.backend import resolve_backend
from gpucad.commands.regions import region_for_model, region_for_recipe
from gpucad.commands.run import AnyPath, Run, user_path
from gpucad.commands.summary import counted
from gpucad.engine.journal import journal_path
from gpucad.engine.settings import Settings
from gpucad.errors import InputError
from gpucad.features.table import is_features_table, table_dtypes
from gpucad.tables.read import column_names, read_table
from gpucad.tables.write import BLOCK_ROWS
from gpucad.words import Recipe, Region, check_word

if TYPE_CHECKING:
    from gpucad.classifier.model import Model
    from gpucad.report.thumbnails import Thumbnails

Input: TypeAlias = AnyPath | pd.DataFrame
Chunks: TypeAlias = Generator[pd.DataFrame, None, None]


@dataclass(frozen=True)
class Archive:
    """Cases that are yet to be measured."""

    run: Run
    cases: list[Case]
    settings: Settings

    def chunks(self, output: Path | None) -> Chunks:
        """Measure the cases, with a journal beside the output if there is one."""
        from gpucad.engine.run import measure_archive

        run, settings = self.run, self.settings
        run.facts["settings"] = asdict(settings)
        run.say(
            f"Measuring {counted(len(self.cases), 'case')}: recipe {settings.recipe}, "
            f"region {settings.region}, {run.note_backend()}"
        )
        journal = None if output is None else journal_path(output)
        yield from measure_archive(self.cases, settings, run.execution, journal)

    def thumbnails(self) -> "Thumbnails":
        """Return what draws the cases for a report."""
        from gpucad.report.thumbnails import Thumbnails

        settings = self.settings
        return Thumbnails(self.cases, settings.region, settings.axis, self.run.local_backend)


@dataclass(frozen=True)
class Table:
    """Features that were measured before.

    Attributes
    ----------
    asked
        The region and axis that the user named, which the table must then have.
    """

    run: Run
    rows: Path | pd.DataFrame
    recipe: Recipe
    labels: AnyPath | None
    asked: dict[str, object]

    def chunks(self, output: Path | None) -> Chunks:
        """Read the recipe's features, and no image."""
        self.run.facts["backend"] = resolve_backend(self.run.local_backend)
        names = column_names(self.rows) if isinstance(self.rows, Path) else list(self.rows)
        relabelled = None if self.labels is None else self._relabel(self.labels)
        settings: dict[str, object] = {"recipe": self.recipe}
        empty = True
        for chunk in self._read(table_dtypes(names, self.recipe)):
            if relabelled is not None:
                new = relabelled.reindex(chunk["id"]).set_axis(chunk.index)
                chunk[list(new)] = new.where(new.notna(), chunk[list(new)])
            for column, value in self.asked.items():
                found = chunk[column][chunk["status"] == "ok"].dropna().unique().tolist()
                if value is not None and (other := set(found) - {value}):
                    raise InputError(
                        f"the features table was measured with {column} {min(other)}, not {value}"
                    )
                settings |= {column: found[0]} if found else {}
            empty = empty and chunk.empty
            yield chunk
        if empty:
            raise InputError("no case found: the features table has no rows")
        self.run.facts["settings"] = settings

    def thumbnails(self) -> None:
        """A table has no pictures."""

    def _read(self, dtypes: dict[str, str]) -> Iterator[pd.DataFrame]:
        if isinstance(self.rows, Path):
            for chunk in read_table(self.rows, dtypes):
                filled = chunk["id"] != ""
                yield chunk if filled.all() else chunk[filled]
            return
        text = {name: "" for name, dtype in dtypes.items() if dtype == "str"}
        for start in range(0, len(self.rows), BLOCK_ROWS):
            chunk = self.rows.iloc[start : start + BLOCK_ROWS][list(dtypes)]
            yield chunk.astype(dict.fromkeys(text, object)).fillna(text).astype(dtypes)

    def _relabel(self, labels: AnyPath) -> pd.DataFrame:
        """Return what a label table changes, by id; what it leaves alone is missing."""
        columns = dict.fromkeys(["id", "label", "group", "grouped_by"], "str")
        rows = pd.concat(chunk.drop_duplicates("id") for chunk in self._read(columns))
        cases = [
            Case(name, Path(name.partition("#")[0]), label=label or None, patient=patient)
            for name, label, group, grouped_by in rows.drop_duplicates("id").to_numpy()
            for patient in [group if grouped_by == "patient" else None]
        ]
        return pd.DataFrame(
            [
                (case.id, case.label or "", case.patient, case.patient and "patient")
                for case in self.run.label(cases, labels)
            ],
            columns=list(columns),
        ).set_index("id")


def open_source(
    run: Run,
    source: Input,
    use: "Recipe | Model",
    region: Region | None,
    axis: int | None,
    labels: AnyPath | None,
    labelled_only: bool = False,
) -> Archive | Table:
    """Find an input's cases and settle how to measure them, for a recipe or as a model needs."""
    recipe = use if isinstance(use, str) else use.recipe
    check_word("recipe", recipe, Recipe)
    if region is not None:
        check_word("region", region, Region)
    check_axis(axis or 0)
    if not isinstance(use, str) and axis not in (None, use.axis):
        raise InputError(f"the model slices along axis {use.axis}, not {axis}: leave --axis out")

    if isinstance(source, pd.DataFrame) and "image" in source:
        raise InputError("a DataFrame must hold features: save a manifest, and give its path")
    if isinstance(source, pd.DataFrame) or holds_features(source):
        rows = source if isinstance(source, pd.DataFrame) else run.uses("input", source)
        if labels is not None:
            run.uses("labels", labels)
        return Table(run, rows, recipe, labels, {"region": region, "axis": axis})

    run.find(source, labels)
    cases = _labelled(run) if labelled_only else run.cases
    if isinstance(use, str):
        settings = Settings(recipe, region_for_recipe(cases, recipe, region), axis or 0)
    else:
        settings = Settings(recipe, region_for_model(cases, use.region, region), use.axis)
        if use.region == "mask":
            cases = [replace(case, mask=None) if case.region else case for case in cases]
    if settings.region in ("field", "auto"):
        cases = whole_scans(cases)
    return Archive(run, cases, settings)


def holds_features(source: AnyPath) -> bool:
    """Whether an input is a features table."""
    path = user_path(source)
    return path.is_file() and is_features_table(column_names(path))


def _labelled(run: Run) -> list[Case]:
    cases = [case for case in run.cases if case.label or any(case.lesion_labels.values())]
    if not cases:
        raise InputError(
            "no case is labelled benign or malignant: give --labels TABLE, a manifest with a label "
            "column, or benign/ and malignant/ folders"
        )
    run.summary.unlabelled = len(run.cases) - len(cases)
    return cases
