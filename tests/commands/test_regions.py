from pathlib import Path

import pytest

from gpucad.archive.cases import Box, Case
from gpucad.commands.regions import region_for_model, region_for_recipe, region_for_segmenting
from gpucad.errors import InputError

IMAGE, MASK, BOX = Path("x.png"), Path("m.png"), Box(0, 0, 9, 9)
KINDS = {
    "drawn": Case("", IMAGE, mask=MASK),
    "boxed": Case("", IMAGE, box=BOX),
    "both": Case("", IMAGE, mask=MASK, box=BOX),
    "bare": Case("", IMAGE),
    "found": Case("", IMAGE, mask=MASK, region="auto"),
    "missed": Case("", IMAGE, region="auto"),
}


def cases(words):
    return [KINDS[word] for word in words.split()]


@pytest.mark.parametrize(
    ("words", "recipe", "asked", "region"),
    [
        ("drawn both", "ovarian", None, "mask"),
        ("boxed", "breast", None, "box"),
        ("bare", "ovarian", None, "field"),
        ("bare", "full", None, "auto"),
        ("found missed", "ovarian", None, "auto"),
        ("found", "full", "mask", "auto"),
        ("drawn bare", "full", "field", "field"),
    ],
)
def test_the_region_for_a_recipe(words, recipe, asked, region):
    assert region_for_recipe(cases(words), recipe, asked) == region


@pytest.mark.parametrize(
    ("words", "asked", "counts"),
    [
        ("drawn drawn bare", None, "2 with a mask, 1 with no mask or box"),
        ("both boxed", None, "1 with a mask, 1 with only a box"),
        ("drawn found", None, "1 with a mask, 1 segmented with region auto"),
        ("drawn found", "mask", "1 with a mask, 1 segmented with region auto"),
    ],
)
def test_a_mix_stops_with_the_counts(words, asked, counts):
    with pytest.raises(InputError, match=f"{counts}.*--region"):
        region_for_recipe(cases(words), "breast", asked)


@pytest.mark.parametrize(
    ("words", "trained", "region"),
    [
        ("drawn", "field", "field"),
        ("boxed bare", "mask", "mask"),
        ("drawn boxed", "auto", "box"),
        ("bare", "box", "auto"),
        ("found missed", "box", "auto"),
    ],
)
def test_a_model_keeps_to_its_kind_of_region(words, trained, region):
    assert region_for_model(cases(words), trained, None) == region


@pytest.mark.parametrize(
    ("trained", "asked"), [("box", "field"), ("mask", "box"), ("auto", "field")]
)
def test_a_model_refuses_another_kind(trained, asked):
    with pytest.raises(InputError, match=f"trained with region {trained}"):
        region_for_model(cases("both"), trained, asked)


def test_a_reference_mask_is_no_prompt():
    assert region_for_segmenting(cases("drawn bare"), None) == "auto"
    assert region_for_segmenting(cases("both boxed"), None) == "box"
