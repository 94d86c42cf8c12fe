"""Which features each recipe measures."""

from gpucad.words import Recipe, check_word

# Raised whenever a change moves any feature's value, so that stored values are never mixed
# with new ones.
DEFINITIONS_VERSION = 1

GROUPS: dict[str, tuple[str, ...]] = {
    "lbp": tuple(f"lbp_r{r}_{measure}" for r in (1, 2, 3) for measure in ("energy", "entropy")),
    "laws": tuple(f"laws_{v}3{h}3" for v in "les" for h in "les")[1:],
    "autocovariance": tuple(f"acov_dx{dx}_dy{dy}" for dx in range(5) for dy in range(5))[1:],
    "convex_deficit": ("convex_deficit",),
    "shape": ("solidity", "form_factor", "roundness", "aspect_ratio", "convexity", "extent"),
    "orientation": ("orientation",),
    "margin": (
        "margin_circumscription",
        "margin_continuity",
        "margin_sharpness",
        "margin_prominence",
        "margin_irregularity",
    ),
    "echo": ("echo_level", "echo_heterogeneity", "echo_striation", "echo_foci"),
    "posterior": ("posterior_echo", "posterior_step"),
    "rim": ("rim_echo", "rim_texture"),
    "surround": ("surround_halo", "surround_draping"),
}

RADIOLOGY = tuple(
    name
    for group in ("orientation", "margin", "echo", "posterior", "rim", "surround")
    for name in GROUPS[group]
)

# The features that hold across zoom and gain. The papers' are measured in pixels, so they also
# tell one scanner from another.
PORTABLE = RADIOLOGY

RECIPES: dict[Recipe, tuple[str, ...]] = {
    "ovarian": ("lbp", "laws"),
    "breast": ("autocovariance", "convex_deficit"),
    "full": tuple(GROUPS),
}


def feature_names(recipe: Recipe) -> tuple[str, ...]:
    """Return a recipe's feature columns, in table order."""
    check_word("recipe", recipe, Recipe)
    return tuple(name for group in RECIPES[recipe] for name in GROUPS[group])
