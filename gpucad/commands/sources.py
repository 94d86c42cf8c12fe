"""Where a command's features come from: an archive, one scan in memory, or their table."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from gpucad.archive.axes import check_axis
from gpucad.archive.cases import Case, LoadedCase, whole_scans
from gpucad.archive.from_arrays import as_case
from gpucad.archive.patients import is_outdated
from gpucad.archive.scans import Scan
from gpucad.archive.series import header_patient
from gpucad.arrays import Array
from gpucad.backend import resolve_backend, select_backend
from gpucad.choices import Probe, Recipe, Region, check_choice
from gpucad.commands.regions import region_for_model, region_for_recipe, unused_prompts
from gpucad.commands.run import AnyPath, Run, user_path
from gpucad.commands.summary import counted
from gpucad.engine.jobs import Execution
from gpucad.engine.journal import journal_path
from gpucad.errors import InputError
from gpucad.features.recipes import RECIPES, groups_of, versions_of
from gpucad.features.table import is_features_table, recipe_columns, table_dtypes, with_every_column
from gpucad.lesions import Plan, Result, scan_id
from gpucad.outputs.tables import feature_chunks
from gpucad.reader_marks import FACT, apply_marks, without_dismissed
from gpucad.tables.read import column_names, read_table
from gpucad.tables.write import BLOCK_ROWS

if TYPE_CHECKING:
    from gpucad.classifier.model import Model

Input: TypeAlias = AnyPath | pd.DataFrame
Chunks: TypeAlias = Generator[pd.DataFrame, None, None]
Analysed: TypeAlias = tuple[Case, list[Result]]
# Sees each case's results before they become rows, and may change them.
Watch: TypeAlias = Callable[[Case, list[Result]], object]

IN_MEMORY_ID = "scan"


@dataclass(frozen=True)
class Archive:
    """Cases that are yet to be analysed.

    Attributes
    ----------
    loaded
        The pixels of its one case, if they were given in memory.
    """

    run: Run
    cases: list[Case]
    plan: Plan
    recipe: Recipe | None = None
    loaded: LoadedCase | None = None

    def results(self, journal: Path | None, drafts: Path | None = None) -> Iterator[Analysed]:
        """Yield each case with its results. Those of every command pass through here."""
        run, plan = self.run, self.plan
        if any(case.marks for case in self.cases):
            plan = replace(plan, masks=True)  # Marks are matched to lesions by their masks.
        described = {"recipe": self.recipe} if self.recipe else {}
        run.facts["settings"] = described | {"region": plan.region, "axis": plan.axis}
        run.facts["measured"] = versions_of(plan.groups, plan.region)
        work, recipe = (
            ("Measuring", f"recipe {self.recipe}, ") if self.recipe else ("Segmenting", "")
        )
        cases = counted(len(self.cases), "case")
        run.say(f"{work} {cases}: {recipe}region {plan.region}, {run.note_backend()}")
        for case, results in self._analysed(self.cases, plan, run.execution, journal, drafts):
            if apply_marks(case.marks, results):
                run.summary.unused_marks.append(case.id)
            run.summary.marks.update(one.facts[FACT] for one in results if FACT in one.facts)
            run.summary.placeholder_spacing += "has_placeholder_spacing" in results[0].facts
            # The journal may be from a run with another secret.
            if is_outdated(results[0].facts.get("patient", "")):
                patient = header_patient(case.image) or ""
                for result in results:
                    result.facts["patient"] = patient
            yield case, results

    def chunks(self, output: Path | None, watch: Watch | None = None) -> Chunks:
        """Yield the features table, with a journal beside the output if there is one."""

        def watched() -> Iterator[Analysed]:
            for case, results in self.results(output and journal_path(output)):
                if watch is not None:
                    watch(case, results)
                yield case, without_dismissed(results)

        yield from feature_chunks(watched(), self.plan)

    def pictured(self, rows: Collection[int]) -> Iterable[Analysed]:
        """Outline some of the cases again, only for their pictures."""
        plan = replace(self.plan, groups=(), masks=True, pictures=True)
        execution = replace(self.run.execution, progress=False)
        return self._analysed([self.cases[row] for row in sorted(rows)], plan, execution)

    def _analysed(
        self,
        cases: list[Case],
        plan: Plan,
        execution: Execution,
        journal: Path | None = None,
        drafts: Path | None = None,
    ) -> Iterable[Analysed]:
        if self.loaded is None:
            from gpucad.engine.coordinator import analyse_archive

            return analyse_archive(cases, plan, execution, journal, drafts)
        from gpucad.pipeline import analyse

        results = analyse([self.loaded], plan, select_backend(self.run.local_backend))
        return zip(cases, results, strict=True)


@dataclass(frozen=True)
class Table:
    """Features that were measured before.

    Attributes
    ----------
    needed
        The features to read. If none is named, they are the recipe's.
    asked
        The region and axis that the user named, which the table must then have.
    """

    run: Run
    rows: Path | pd.DataFrame
    recipe: Recipe
    needed: tuple[str, ...]
    labels: AnyPath | None
    asked: dict[str, object]

    def chunks(self, output: Path | None, watch: Watch | None = None) -> Chunks:
        """Read the recipe's features, and no image. There are no results to watch."""
        self.run.facts["backend"] = resolve_backend(self.run.local_backend)
        names = column_names(self.rows) if isinstance(self.rows, Path) else list(self.rows)
        relabelled = None if self.labels is None else self._relabel(self.labels)
        settings: dict[str, object] = {"recipe": self.recipe}
        empty = True
        features = self.needed or recipe_columns(self.recipe, names)
        dtypes = table_dtypes(names, features, self.recipe)
        for chunk in map(with_every_column, self._read(dtypes)):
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
            Case(name, Path(scan_id(name)), label=label or None, patient=patient)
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
    source: Input | Scan | Array,
    use: "Recipe | Model",
    region: Region | None,
    axis: int | None,
    labels: AnyPath | None,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labelled_only: bool = False,
) -> Archive | Table:
    """Find an input's cases and settle how to measure them, for a recipe or as a model needs."""
    recipe, needed = (use, ()) if isinstance(use, str) else (use.recipe, use.needed)
    check_choice("recipe", recipe, Recipe)
    if region is not None:
        check_choice("region", region, Region)
    check_axis(axis or 0)
    if not isinstance(use, str) and axis not in (None, use.axis):
        if use.axis or not use.substantial:
            raise InputError(
                f"the model slices along axis {use.axis}, not {axis}: leave --axis out"
            )
        run.say("--axis has no effect with this model: the probe's side decides the slicing")
        axis = None

    if holds_features(source):
        if spacing is not None or probe is not None:
            raise InputError(
                "a features table is measured already: leave --spacing and --probe out"
            )
        rows = run.uses("input", source) if isinstance(source, str | PathLike) else source
        if labels is not None:
            run.uses("labels", labels)
        return Table(run, rows, recipe, needed, labels, {"region": region, "axis": axis})

    is_listed = isinstance(source, str | PathLike | pd.DataFrame)
    if is_listed:
        run.find(source, labels)
    else:
        run.cases = [Case(IN_MEMORY_ID, Path(IN_MEMORY_ID))]
    run.give_geometry(spacing, probe)
    cases = _labelled(run) if labelled_only else run.cases
    if isinstance(use, str):
        plan = Plan(region_for_recipe(cases, recipe, region), RECIPES[recipe], axis or 0)
    else:
        plan = Plan(
            region_for_model(cases, use.region, region),
            groups_of(needed),
            use.axis,
            substantial=use.substantial,
        )
        for covariate in use.covariates:
            covariate.column_among(list(cases[0].extra))
        if use.region == "mask":
            cases = [replace(case, mask=None) if case.region else case for case in cases]
        if outdated := use.outdated():
            run.facts["newer_than_model"] = outdated
    run.say(*unused_prompts(cases, plan.region, scores_masks=True))
    if plan.region in ("field", "auto"):
        cases = whole_scans(cases)
    return Archive(run, cases, plan, recipe, None if is_listed else _loaded(source, cases[0], plan))


def holds_features(source: Input | Scan | Array) -> bool:
    """Whether an input is a features table."""
    if isinstance(source, pd.DataFrame):
        return is_features_table(source.columns)
    if not isinstance(source, str | PathLike):
        return False
    path = user_path(source)
    return path.is_file() and is_features_table(column_names(path))


def _loaded(pixels: Scan | Array, case: Case, plan: Plan) -> LoadedCase:
    from gpucad.pipeline import scan_facts

    scan = as_case(pixels, None, None, on_host=True).scan
    facts = scan_facts(scan, plan.axis)
    return LoadedCase(scan, spacing=case.spacing, probe=case.probe, facts=facts)


def _labelled(run: Run) -> list[Case]:
    cases = [case for case in run.cases if case.label or any(case.lesion_labels.values())]
    if not cases:
        raise InputError(
            "no case is labelled benign or malignant: give --labels TABLE, a manifest with a label "
            "column, or benign/ and malignant/ folders"
        )
    run.summary.unlabelled = len(run.cases) - len(cases)
    return cases
