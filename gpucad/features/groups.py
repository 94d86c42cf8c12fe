"""What a group of features is, and the papers' and the radiologists' groups.

Names and versions are read by commands that measure nothing, so kernels are imported on first use.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from gpucad.arrays import Floats
from gpucad.networks.runtime import digest

if TYPE_CHECKING:
    from gpucad.archive.scans import Scan
    from gpucad.backend import Backend
    from gpucad.features.measure import LesionBatch
    from gpucad.lesions import Lesion

Columns: TypeAlias = Mapping[str, Floats]


@dataclass(frozen=True)
class FeatureGroup:
    """Features that are measured, versioned and compared together.

    Attributes
    ----------
    measure
        Returns each column's values for a batch, lesion after lesion. It may return other groups'
        columns too: groups that share a function call it once.
    version
        ``MAJOR`` or ``MAJOR.MINOR``, or a function that returns that. After any change, journal
        entries are measured again. A new major version also refuses earlier models and tables.
    level
        Whether there is a value for each sampled slice, or one for each lesion.
    check
        Raises a `CaseError` for a lesion that the group cannot measure.
    needs_probe
        Whether rows must run down from the probe, within one view.
    check_scan
        Does the same for a whole scan, before it is searched.
    least
        What a lesion must have, if only measuring can tell. One that lacks it is given NaN.
    """

    name: str
    columns: tuple[str, ...]
    measure: Callable[[LesionBatch, Backend], Columns]
    version: str | Callable[[], str] = "1"
    level: Literal["slice", "lesion"] = "slice"
    check: Callable[[Scan, Lesion], None] | None = None
    needs_probe: bool = False
    check_scan: Callable[[Scan], None] | None = None
    least: str = ""


def named(values: Floats, *groups: FeatureGroup) -> Columns:
    """Name the columns of an array that holds these groups side by side."""
    names = [name for group in groups for name in group.columns]
    return dict(zip(names, values.T, strict=True))


def texture(batch: LesionBatch, backend: Backend) -> Columns:
    """LBP and Laws energy, whose kernel has already run to count the pixels."""
    from gpucad.features.texture import counted_pixels, texture_features

    assert batch.texture_totals is not None
    totals = batch.texture_totals
    return named(texture_features(totals, counted_pixels(totals)), LBP, LAWS)


def _autocovariance(batch: LesionBatch, backend: Backend) -> Columns:
    from gpucad.features.autocovariance import autocovariance_features
    from gpucad.features.slabs import autocovariance_sums

    sums = autocovariance_sums(batch.slabs, backend)[batch.sampled]
    return named(autocovariance_features(sums), AUTOCOVARIANCE)


def _shape(batch: LesionBatch, backend: Backend) -> Columns:
    from gpucad.features.shape import shape_features

    return named(shape_features(batch.sections, backend), CONVEX_DEFICIT, SHAPE)


def _radiology(batch: LesionBatch, backend: Backend) -> Columns:
    from gpucad.features.radiology import radiology_features

    return named(radiology_features(batch.sections, backend), *RADIOLOGISTS)


def _appearance(batch: LesionBatch, backend: Backend) -> Columns:
    from gpucad.features.appearance import appearance_features

    return named(appearance_features(batch.sections, backend), APPEARANCE)


LBP = FeatureGroup(
    "lbp", tuple(f"lbp_r{r}_{of}" for r in (1, 2, 3) for of in ("energy", "entropy")), texture
)
LAWS = FeatureGroup("laws", tuple(f"laws_{v}3{h}3" for v in "les" for h in "les")[1:], texture)
AUTOCOVARIANCE = FeatureGroup(
    "autocovariance",
    tuple(f"acov_dx{dx}_dy{dy}" for dx in range(5) for dy in range(5))[1:],
    _autocovariance,
)
CONVEX_DEFICIT = FeatureGroup("convex_deficit", ("convex_deficit",), _shape)
SHAPE = FeatureGroup(
    "shape",
    ("solidity", "form_factor", "roundness", "aspect_ratio", "convexity", "extent"),
    _shape,
    version="1.1",  # Version 1 took oblong pixels for square ones.
)
RADIOLOGISTS = (
    FeatureGroup("orientation", ("orientation",), _radiology, needs_probe=True),
    *(
        FeatureGroup(
            name, tuple(f"{name}_{word}" for word in words.split()), _radiology, needs_probe=True
        )
        for name, words in {
            "margin": "circumscription continuity sharpness prominence irregularity",
            "echo": "level heterogeneity striation foci",
            "posterior": "echo step",
            "rim": "echo texture",
            "surround": "halo draping",
        }.items()
    ),
)
APPEARANCE = FeatureGroup(
    "appearance",
    ("appearance_malignancy", "appearance_other_organ"),
    _appearance,
    version=lambda: f"1.{digest()}",
    needs_probe=True,
)
