import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucad.archive.cases import Case
from gpucad.commands.outputs import exclusive
from gpucad.engine import progress
from gpucad.engine.dispatch import BATCHES_PER_THREAD, Backlog
from gpucad.engine.jobs import Execution, Job, Task
from gpucad.engine.worker import read_ahead
from gpucad.errors import InputError
from gpucad.lesions import Plan

JOB = Job(Plan("field", ("lbp", "laws")), "cpu", timeout=60)


def tasks_of(sizes):
    return [Task({bytes([i]): Case(str(i), Path("x"))}, size) for i, size in enumerate(sizes)]


@given(
    sizes=st.lists(st.integers(1, 1 << 26), min_size=1, max_size=60),
    culprits=st.sets(st.integers(0, 59), max_size=5),
    threads=st.integers(1, 5),
    random=st.randoms(use_true_random=False),
)
def test_only_culprits_are_blamed_when_they_take_everything_in_flight_down(
    sizes, culprits, threads, random
):
    backlog = Backlog(JOB, tasks_of(sizes), {"cpu"})
    flying, done, blamed = [], [], []
    while backlog or flying:
        while batch := backlog.take(flying, threads):
            flying.append(batch)
        assert 0 < len(flying) <= BATCHES_PER_THREAD * threads
        batch = flying.pop(random.randrange(len(flying)))
        numbers = [min(task.cases)[0] for task in batch.tasks]
        if culprits.isdisjoint(numbers):
            kept = random.randint(1, len(numbers))
            done += numbers[:kept]
            backlog.put_back(batch.tasks[kept:])
            continue
        for lost in (batch, *flying):
            if lost.is_last_try:
                blamed += [min(task.cases)[0] for task in lost.tasks]
            else:
                backlog.lose(lost)
        flying.clear()
    assert Counter(done + blamed) == Counter(range(len(sizes)))
    assert set(blamed) == culprits & set(range(len(sizes)))


def test_batches_are_sized_by_voxels():
    def first(size):
        return len(Backlog(JOB, tasks_of([size] * 200), {"cpu"}).take([], threads=1).tasks)

    assert [first(1 << 30), first(1 << 22), first(64 * 64)] == [1, 8, 100]


@given(st.lists(st.integers(1, 150), max_size=40))
def test_decoders_keep_order_and_stay_within_their_budget(sizes):
    started, results = [], []

    def load(task):
        started.append(min(task.cases)[0])
        return min(task.cases)[0]

    for result in read_ahead(load, tasks_of(sizes), voxels=100):
        ahead = [sizes[number] for number in started.copy() if number >= result]
        assert sum(ahead) <= 100 or len(ahead) == 1
        results.append(result)
    assert results == list(range(len(sizes)))


def test_decoders_load_the_next_case_while_the_last_is_in_use():
    loaded = [threading.Event(), threading.Event()]
    loads = read_ahead(lambda task: loaded[min(task.cases)[0]].set(), tasks_of([1, 1]))
    next(loads)
    assert loaded[1].wait(30)
    loads.close()


def test_one_run_holds_an_output_under_any_name_and_leaves_nothing(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with exclusive(tmp_path / "a.csv"), exclusive(tmp_path / "b.csv"):
        for _ in range(2):
            with pytest.raises(InputError, match="another run"), exclusive(tmp_path / "link/a.csv"):
                pass
    assert [path.name for path in tmp_path.iterdir()] == ["link"]


@pytest.mark.parametrize(
    ("done", "seconds", "line"),
    [
        (0, 3, "0/1,000 cases (0%)"),
        (250, 20, "250/1,000 cases (25%), 12.5/s, 0:01:00 left"),
        (10, 40, "10/1,000 cases (1%), 4.0 s each, 1:06:00 left"),
        (1000, 80, "1,000/1,000 cases (100%), 12.5/s, took 0:01:20"),
    ],
)
def test_progress_gives_rate_and_time_left(done, seconds, line):
    assert progress.describe(done, 1000, "cases", seconds) == line


def test_progress_is_plain_lines_off_a_terminal(monkeypatch, capsys):
    shown = threading.Event()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "describe", lambda done, *_: shown.set() or f"{done} done")
    with progress.progress(3, "cases") as advance:
        assert shown.wait(30)
        advance(3)
    assert capsys.readouterr() == ("", "0 done\n3 done\n")


@pytest.mark.parametrize("options", [{"workers": 0}, {"scheduler": ""}, {"timeout": float("nan")}])
def test_impossible_hardware_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Execution(**options)
