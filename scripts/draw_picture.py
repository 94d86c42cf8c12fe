"""Draw the README's picture, docs/phantom.jpg: a phantom, its outline and its texture maps."""

from pathlib import Path

from matplotlib.figure import Figure

import gpucad
from gpucad.phantoms import phantom
from gpucad.segmentation.prompts import box_around

SLICE = 16


def main() -> None:
    volume = phantom("malignant", 3, (32, 144, 176), (0.8, 0.2, 0.2), (0.6, 0.5, 0.5))
    mask = gpucad.segment(volume.pixels, box=box_around(volume.mask), spacing=volume.spacing)
    image = volume.pixels[SLICE]
    panels = {
        "Synthetic slice": (image, "gray"),
        "Level-set outline": (image, "gray"),
        "LBP, radius 2": (gpucad.lbp(image, 16, 2), "cividis"),
        "Laws energy, e3l3": (gpucad.laws_energy(image)[2], "magma"),
    }
    figure = Figure(figsize=(8.8, 2.1), layout="constrained")
    row = figure.subplots(1, len(panels))
    for axes, (title, (values, colours)) in zip(row, panels.items(), strict=True):
        axes.imshow(values, colours)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    row[1].contour(mask[SLICE], [0.5], colors="gold", linewidths=1.2)
    figure.savefig(Path(__file__).parents[1] / "docs" / "phantom.jpg", dpi=100)


if __name__ == "__main__":
    main()
