"""Every choice that the published pipeline leaves open."""

from dataclasses import dataclass
from pathlib import Path

SHIPPED_NETWORK = Path(__file__).with_name("network.json")


@dataclass(frozen=True)
class Parameters:
    """The pipeline's settings, none of which depends on the image's resolution or gain.

    Lengths are in cells of the working grid. Grey levels are those of the standardised grid.

    Attributes
    ----------
    cells, margin
        The working grid's side, and the cells of it that lie beyond the box on each side.
    edge
        The gradient at which diffusion's conductance is halved.
    stick_length
        Odd. A length of n gives 2n − 2 directions.
    threshold_share
        The thresholded image's share of its blend with the stick image.
    network
        The weights of the network that judges each cell of an image, or None to use none.
    blend_weight
        The blend's weight in the speed.
    box_weight
        The weight in the speed of a pull towards the ellipse that a box suggests.
    curvature
        The curvature's weight against a speed of at most 1.
    patience
        The front has converged when it has crossed no cell for this many steps.
    """

    cells: int = 96
    margin: int = 12
    diffusion_steps: int = 8
    edge: float = 12.0
    stick_length: int = 5
    threshold_share: float = 0.25
    network: Path | None = SHIPPED_NETWORK
    blend_weight: float = 0.2
    box_weight: float = 0.1
    curvature: float = 0.25
    level_set_steps: int = 16
    patience: int = 4


IMAGE = Parameters()
VOLUME = Parameters(
    cells=64,
    margin=4,
    diffusion_steps=12,
    edge=24.0,
    stick_length=3,
    network=None,
    blend_weight=1.0,
    box_weight=0.15,
    curvature=0.5,
    level_set_steps=24,
)
