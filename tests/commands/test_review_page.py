"""The review page in a real browser, opened from disk."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

FLAGS = "gpu quic background-networking component-update sync"
HOSTILE = '=1+1,"</script><img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def browser(required):
    required(shutil.which("chromium"), "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser):
    """A tab with empty storage, in which no script may fail or raise a dialog."""
    faults = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield tab
    assert faults == []


def visit(page, path):
    page.goto(Path(path).absolute().as_uri())
    page.wait_for_selector("body[data-loaded]")


def shown(page):
    return page.locator("#cards .facts > p:first-child > b").all_text_contents()


def mark(page, case, key, lesion=""):
    page.locator("#cards .facts > p:first-child").filter(has_text=case + lesion).click()
    page.keyboard.press(key)


def save(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path := Path("downloads", download.value.suggested_filename))
    return path


def test_paging_ordering_and_hiding_the_outline(page, searched, outlines_model, cli):
    many = pd.concat([searched[:12]] * 5, ignore_index=True)
    many.assign(id=many.index.map("case {:02}".format), patient=many.index % 7).to_csv(
        "in.csv", index=False
    )
    cli("score in.csv -o s.csv --report --model", outlines_model)
    scores = pd.read_csv("s.csv").sort_values("decision", ascending=False, kind="stable")
    ranked = scores.sort_values("unfamiliar", kind="stable")["id"].tolist()

    visit(page, "s.html")
    assert shown(page) == ranked[:48]
    page.keyboard.press("n")
    assert shown(page) == ranked[48:]
    outline = page.locator("#cards .outline").nth(11)
    outline.wait_for()  # These pictures come from the folder.
    page.keyboard.press("o")
    assert not outline.is_visible()
    assert page.locator("#cards image").nth(11).is_visible()

    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    assert page.locator("dialog .facts b").first.text_content() == ranked[47]
    page.keyboard.press("Enter")
    page.select_option("#order", "input")
    page.check("#group")
    assert shown(page)[:10] == [f"case {number:02}" for number in (*range(0, 60, 7), 1)]

    shutil.rmtree("s_files")
    visit(page, "s.html")
    assert "s_files is not beside this page" in page.text_content("#warning")
    page.locator("#cards .outline").nth(47).wait_for(state="attached")


def test_saved_marks_change_the_next_run(page, searched, outlines_model, cli):
    searched.loc[0, "id"] = HOSTILE
    searched.assign(note="a;\nb").to_csv("in.csv", index=False)
    cli("score in.csv -o s.csv --report --model", outlines_model)
    before = pd.read_csv("s.csv").set_index("id")

    visit(page, "s.html")
    assert HOSTILE in shown(page)
    mark(page, HOSTILE, "1")
    mark(page, "benign/002", "2")
    mark(page, "malignant/003", "3")
    mark(page, "malignant/005", "3")
    mark(page, "malignant/005", "0")
    visit(page, "s.html")
    assert page.text_content("#save") == "Save 3 marks"
    mark(page, "pair", "3", " lesion 2")
    marks = save(page)
    assert "\n\"'=1+1" in marks.read_text(encoding="utf-8")

    run = cli(f"score {marks} -o s.csv --lesions l.csv --report --model", outlines_model)
    assert "13 of 13 cases are already in the journal" in run.err
    after, lesions = pd.read_csv("s.csv").set_index("id"), pd.read_csv("l.csv").set_index("id")
    assert after.loc["benign/002", "prediction"] == "review"
    assert after.loc["malignant/003", "status"] == "no-lesion"
    assert (before.loc["pair", "lesions"], after.loc["pair", "lesions"]) == (2, 1)
    assert lesions.loc["pair", "lesion"] == 1
    assert lesions.loc[f"'{HOSTILE}", "reader_mark"] == "right"
    others = ["benign/002", "malignant/003", "pair"]
    pd.testing.assert_frame_equal(after.drop(others), before.drop(others), check_dtype=False)

    # The new report starts from those marks, and one can be taken back.
    visit(page, "s.html")
    assert page.text_content("#save") == "Save 4 marks"
    mark(page, "malignant/003", "0")
    cli(f"score {save(page)} -o s.csv --model", outlines_model)
    after = pd.read_csv("s.csv").set_index("id")
    assert (after.loc["malignant/003", "status"], after.loc["pair", "lesions"]) == ("ok", 1)


def test_marks_on_segments_report_reach_score(page, archive, outlines_model, cli):
    cli("segment archive -o out --region box --report")
    visit(page, "out/report.html")
    mark(page, "benign/004", "3")
    cli(f"score {save(page)} -o s.csv --model", outlines_model)
    scores = pd.read_csv("s.csv")
    assert scores["id"][scores["status"] == "no-lesion"].tolist() == ["benign/004"]
