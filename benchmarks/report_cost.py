"""What `--report` adds to a run of `gpucad score`, in time and on disk, and how fast it opens.

python benchmarks/report_cost.py ARCHIVE [more options of score]
python benchmarks/report_cost.py ARCHIVE --open 100000

The second form repeats the archive's lesions in a report of that many, and opens it in Chromium.
"""

import argparse
import shutil
import tempfile
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

from archives import gpucad, run

from gpucad.archive.cases import Case
from gpucad.archive.finding import find_cases
from gpucad.engine.coordinator import analyse_archive
from gpucad.engine.jobs import Execution
from gpucad.lesions import Plan
from gpucad.report.outlines import add_outlines, write_outlines
from gpucad.report.review import Review

_OFFLINE = ("gpu", "quic", "background-networking", "component-update", "sync")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", type=Path)
    parser.add_argument("--model", default="breast")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--open", type=int, metavar="CASES")
    options, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.open:
            time_opening(options.archive, options.open, Path(scratch, "report.html"))
        else:
            arguments = [options.archive, "--model", options.model, *more]
            compare_runs(arguments, options.repeats, Path(scratch))


def compare_runs(arguments: list[object], repeats: int, scratch: Path) -> None:
    """Alternate the two kinds of run, so that a busy spell slows both."""
    kinds = {"plain": [], "report": ["--report"]}
    seconds: dict[str, list[float]] = {kind: [] for kind in kinds}
    for _ in range(repeats):
        for kind, flags in kinds.items():
            shutil.rmtree(folder := scratch / kind, ignore_errors=True)
            outputs = ["-o", folder / "s.csv", "--lesions", folder / "lesions.csv"]
            seconds[kind].append(run(gpucad("score", *arguments, *outputs, *flags)).seconds)

    def kilobytes(kind: str, pattern: str) -> float:
        return sum(path.stat().st_size for path in (scratch / kind).glob(pattern)) / 1e3

    plain, report = (min(seconds[kind]) for kind in kinds)
    lesions = len((scratch / "report" / "lesions.csv").read_text().splitlines()) - 1
    page, beside = kilobytes("report", "s.html"), kilobytes("report", "s_files/*")
    journal = kilobytes("report", "*.journal") - kilobytes("plain", "*.journal")
    print(f"{lesions:,} lesions: {plain:.2f} s, and {report:.2f} s with a report")
    print(f"the report adds {report / plain - 1:.1%}")
    print(f"the page is {page:,.0f} kB, and its folder {beside:,.0f} kB")
    print(
        f"a lesion: {(page + beside) / lesions:.1f} kB, and {journal / lesions:.1f} in the journal"
    )


def time_opening(archive: Path, count: int, path: Path) -> None:
    from playwright.sync_api import sync_playwright

    plan = Plan("auto", masks=True, pictures=True)
    cases = find_cases(archive).cases[:20]
    analysed = list(analyse_archive(cases, plan, Execution(workers=1, progress=False), None))
    ids = [f"case {number}" for number in range(count)]
    start = perf_counter()
    with closing(Review(path)) as review:
        for name, (case, results) in zip(ids, islice(cycle(analysed), count), strict=True):
            add_outlines(review, Case(name, case.image), results)
        write_outlines(review, {"id": ids}, None, "")
    print(f"{count:,} cases: written in {perf_counter() - start:.1f} s")

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _OFFLINE]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        steps = {
            "the first pictures": lambda: page.goto(path.as_uri(), wait_until="commit"),
            "the whole list": lambda: page.wait_for_selector("body[data-loaded=all]"),
            "another order": lambda: page.select_option("#order", "input"),
            "the next page": lambda: page.keyboard.press("n"),
        }
        for name, step in steps.items():
            start = perf_counter()
            step()
            page.locator("#cards .lesion").nth(47).locator("image").first.wait_for(state="attached")
            print(f"{name}: {perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
