import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from gpucad.engine.coordinator import analyse_archive
from gpucad.engine.jobs import Execution
from gpucad.engine.journal import Entry
from gpucad.errors import GpucadError
from gpucad.lesions import Plan

PLAN = Plan("field", ("lbp", "laws"))


def entries(cases, journal, plan=PLAN, progress=False):
    analysed = analyse_archive(cases, plan, Execution("cpu", 1, progress=progress), journal)
    return [Entry.of(b"", results, plan) for _, results in analysed]


def test_a_damaged_journal_gives_the_clean_results_or_one_line(make_cases, tmp_path):
    cases, journal = make_cases(*range(12)), tmp_path / "journal"
    clean, whole = entries(cases, journal), np.fromfile(journal, np.uint8)
    rng, ends = np.random.default_rng(0), Counter()
    for trial in range(200):
        damaged = whole.copy()
        # Much of a page is padding, so flips aim at what is written, or at the first page.
        places = np.flatnonzero(whole if trial % 4 else whole[:4096])
        damaged[rng.choice(places, 3)] ^= (1 << rng.integers(0, 8, 3)).astype(np.uint8)
        path = tmp_path / f"{trial}.journal"
        damaged[: rng.integers(len(whole)) if trial % 20 == 1 else None].tofile(path)
        try:
            ends["clean" if entries(cases, path) == clean else "changed"] += 1
        except GpucadError as error:
            is_clear = str(error).isprintable() and str(path) in str(error)
            ends["one line" if is_clear else str(error)] += 1
    assert set(ends) == {"clean", "one line"}
    assert ends["clean"] > 100


@pytest.mark.parametrize(
    "change", ["state = 'failed '", "results = '[]'", "data = zeroblob(128)", "data = 7"]
)
def test_only_a_bad_entry_is_measured_again(make_cases, tmp_path, capsys, change):
    cases, journal = make_cases(*"abc"), tmp_path / "journal"
    clean = entries(cases, journal)
    with closing(sqlite3.connect(journal)) as connection, connection:
        connection.execute(f"UPDATE entries SET {change} WHERE rowid % 3 = 0")
    assert entries(cases, journal, progress=True) == clean
    assert "2 of 3 cases are already" in capsys.readouterr().err


def test_an_entry_serves_any_plan_that_keeps_no_more_than_it_holds(make_cases, tmp_path, capsys):
    cases, reused = make_cases("a"), []
    for masks in (False, True, False, True):
        entries(cases, tmp_path / "journal", replace(PLAN, masks=masks), progress=True)
        reused.append("already in the journal" in capsys.readouterr().err)
    assert reused == [False, False, True, True]
