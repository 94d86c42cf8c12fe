"""Draw the README's picture, docs/phantom.jpg: the lesions that gpucad finds in a phantom."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gpucad
from gpucad.phantoms import wide_phantom


def main() -> None:
    volume = wide_phantom(shape=(80, 256, 480))
    lesions = gpucad.find_lesions(volume.pixels, spacing=volume.spacing)
    mask = gpucad.segment(volume.pixels, spacing=volume.spacing)
    first = lesions.loc[lesions["long_mm"].idxmin()]
    z, y = (first["z0"] + first["z1"]) // 2, (first["y0"] + first["y1"]) // 2
    figure = Figure(figsize=(9.6, 2.3), layout="constrained")
    planes = {"Along the beam": (np.s_[z], 1), "Parallel to the skin": (np.s_[:, y], 0)}
    for axes, (title, (plane, down)) in zip(figure.subplots(1, 2), planes.items(), strict=True):
        axes.imshow(volume.pixels[plane], "gray", aspect=volume.spacing[down] / volume.spacing[2])
        axes.contour(mask[plane], [0.5], colors="gold", linewidths=1.2)
        axes.set_title(f"{title} (synthetic)", fontsize=10)
        axes.set_axis_off()
    for row in lesions.itertuples():
        text = f"{row.long_mm:.0f} mm, {row.volume_mm3:,.0f} mm³"
        place = (row.x0 + row.x1) / 2, 0.9 * volume.pixels.shape[1]
        figure.axes[0].text(*place, text, color="gold", fontsize=9, ha="center")
    figure.savefig(Path(__file__).parents[1] / "docs" / "phantom.jpg", dpi=100)


if __name__ == "__main__":
    main()
