"""Every feature group, the recipes that list them, and the versions that stored values carry."""

from collections.abc import Iterable

from gpucad.choices import COMPUTED, Recipe, Region, check_choice
from gpucad.features.groups import (
    APPEARANCE,
    AUTOCOVARIANCE,
    CONVEX_DEFICIT,
    LAWS,
    LBP,
    RADIOLOGISTS,
    SHAPE,
)
from gpucad.features.volume import VOLUME
from gpucad.networks.runtime import digest

# Of the rules that all groups share, such as what a sample is. Each group has a version of its own.
DEFINITIONS_VERSION = 1

# Version-1 models and tables mean these by recipe `full`, so they stay as they are.
_FIRST_RELEASED = (LBP, LAWS, AUTOCOVARIANCE, CONVEX_DEFICIT, SHAPE, *RADIOLOGISTS)

FEATURE_GROUPS = {
    group.name: group
    for group in (
        *_FIRST_RELEASED,
        APPEARANCE,
        *VOLUME,
        # A new group is one more line here.
    )
}
GROUPS = {name: group.columns for name, group in FEATURE_GROUPS.items()}
EVERY_FEATURE = tuple(name for columns in GROUPS.values() for name in columns)

RECIPES: dict[Recipe, tuple[str, ...]] = {
    "ovarian": ("lbp", "laws"),
    "breast": ("autocovariance", "convex_deficit"),
    "full": tuple(name for name, group in FEATURE_GROUPS.items() if group.level == "slice"),
    "volume": tuple(group.name for group in VOLUME),
}

RADIOLOGY = tuple(name for group in RADIOLOGISTS for name in group.columns)
# The features that hold across zoom and gain. The papers' are measured in pixels, so they also
# tell one scanner from another.
PORTABLE = (*RADIOLOGY, "appearance_malignancy")


def feature_names(recipe: Recipe) -> tuple[str, ...]:
    """Return a recipe's feature columns, in table order."""
    check_choice("recipe", recipe, Recipe)
    return columns_of(RECIPES[recipe])


def first_released_names(recipe: Recipe) -> tuple[str, ...]:
    """Return the columns that a recipe has in a version-1 model or table."""
    if recipe != "full":
        return feature_names(recipe)
    return columns_of(group.name for group in _FIRST_RELEASED)


def columns_of(groups: Iterable[str]) -> tuple[str, ...]:
    """Return the columns of some groups, in their order."""
    return tuple(name for group in groups for name in GROUPS[group])


def groups_of(columns: Iterable[str]) -> tuple[str, ...]:
    """Return the groups that hold any of some columns, in table order."""
    wanted = set(columns)
    return tuple(group for group, names in GROUPS.items() if not wanted.isdisjoint(names))


def outliner_version() -> str:
    """Return the version of computed contours, as a `FeatureGroup`'s is written.

    What follows the dot changes with any contour, so that journal entries are outlined again.
    """
    return f"1.1-{digest()}"


def versions_of(groups: Iterable[str], region: Region | None) -> str:
    """Return today's versions of some groups, and of a computed contour: ``lbp=1 outline=1``."""
    versions = {name: FEATURE_GROUPS[name].version for name in groups}
    versions |= {"outline": outliner_version} if region in COMPUTED else {}
    return " ".join(f"{name}={v() if callable(v) else v}" for name, v in versions.items())


def moved_since(stored: str, today: str, majors_only: bool = False) -> list[str]:
    """Name the parts of ``today`` whose version differs in ``stored``, where an absent one is 1."""
    before, now = (
        dict(part.partition("=")[::2] for part in text.split()) for text in (stored, today)
    )
    depth = 1 if majors_only else None
    return [
        name
        for name, version in now.items()
        if before.get(name, "1").split(".")[:depth] != version.split(".")[:depth]
    ]
