"""The version of the search and the outliner, which reading costs no heavy import."""


def outliner_version() -> str:
    """Return the version of computed contours, as a `FeatureGroup`'s is written.

    What follows the dot changes with any contour, so that journal entries are outlined again.
    """
    return "1"
