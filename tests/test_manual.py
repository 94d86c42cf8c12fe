"""The README's examples and the docstrings' run, and the manual's links lead somewhere."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

from gpucad.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "gpucad").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def test_the_readme_s_examples(tmp_path, monkeypatch):
    readme = PAGES[0].read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^\$ gpucad (.*)", readme, re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0] * 4
    assert Path("scores.html").is_file()
    assert Path("results/report.html").is_file()

    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert len(names["lesions"]) == 3
    assert len(names["features"]) > 1
    assert (names["scores"]["prediction"] == names["scores"]["label"]).all()


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_a_docstring_s_examples(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{file}#{anchor}"
