"""The stages that outline a lesion and measure its shape."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpucad.archive.cases import Box, LoadedCase
from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Mask, Pixels
from gpucad.backend import Backend
from gpucad.bench.peers import segmentation as peers
from gpucad.bench.peers.shape import regionprops_shape
from gpucad.bench.workloads import Peer, Size, Workload, each, overlap, within
from gpucad.errors import CaseError
from gpucad.features.shape import shape_features
from gpucad.phantoms import phantom
from gpucad.segmentation import steps
from gpucad.segmentation.outline import outline_cases
from gpucad.segmentation.parameters import IMAGE

_BATCH = {"cpu": 32, "cuda": 256}


def diffusion(size: Size) -> Workload:
    def run(backend: Backend, grids: Array) -> Array:
        return steps.diffuse(grids[:, None], _unit_scales(grids), IMAGE, backend)[:, 0]

    theirs = partial(peers.simpleitk_diffusion, steps=IMAGE.diffusion_steps)
    return Workload(
        _lesions(IMAGE.cells)[:1],
        run,
        [Peer("SimpleITK", ("SimpleITK",), each(theirs))],
        # The two differ in their conductance, but neither carries grey levels far.
        lambda ours, theirs: within(0, 2)(_block_means(ours), _block_means(theirs)),
        "lesion",
        1,
        _BATCH,
    )


def sticks(size: Size) -> Workload:
    offsets = steps.stick_offsets(IMAGE.stick_length)
    return Workload(
        _lesions(IMAGE.cells)[:1],
        lambda backend, grids: steps.sticks(grids[:, None], IMAGE, backend)[:, 0],
        [Peer("OpenCV", ("cv2",), each(partial(peers.opencv_sticks, offsets=offsets)))],
        within(0, 1),
        "lesion",
        1,
        _BATCH,
    )


def level_set(size: Size) -> Workload:
    """A front that starts as an ellipse and moves to a known outline."""
    settled = replace(IMAGE, level_set_steps=100)

    def run(backend: Backend, phi: Array, speed: Array) -> Array:
        scales = _unit_scales(phi)
        return steps.level_set(phi[:, None], speed[:, None], scales, settled, backend)[:, 0] < 0

    masks = _lesions(IMAGE.cells)[1]
    start = np.broadcast_to(peers.ellipse(*masks.shape[1:]), masks.shape)
    theirs = partial(peers.simpleitk_level_set, steps=100, curvature=IMAGE.curvature)
    return Workload(
        (np.float32(1) - 2 * start.astype(np.float32), 2 * masks.astype(np.float32) - 1),
        run,
        [Peer("SimpleITK", ("SimpleITK",), each(theirs))],
        overlap(0.9),
        "lesion",
        1,
        _BATCH,
    )


def outline(size: Size) -> Workload:
    """Every step from a box to its mask."""
    side = min(size.side, 256)
    crops = _lesions(side)[0]

    def run(backend: Backend, images: Array, _starts: Array) -> Array:
        cases = [LoadedCase("", Scan(image[None]), box=Box(0, 0, side, side)) for image in images]
        outlines = outline_cases(cases, "box", backend)
        return backend.xp.concatenate([o.mask for o in outlines if not isinstance(o, CaseError)])

    on_gpu = partial(peers.chan_vese, library="cucim.skimage")
    return Workload(
        (crops, np.stack([peers.ellipse(side, side)] * len(crops))),
        run,
        [
            Peer("scikit-image Chan-Vese", (), each(peers.chan_vese)),
            Peer("SimpleITK contour", ("SimpleITK",), each(peers.simpleitk_contour)),
            Peer("cuCIM Chan-Vese", ("cucim",), each(on_gpu), "cuda"),
        ],
        overlap(0.7),
        "lesion",
        1,
        _BATCH,
    )


def shape(size: Size) -> Workload:
    return Workload(
        _lesions(size.side)[1:],
        # Only these three are defined alike in scikit-image.
        lambda _backend, masks: np.array([shape_features(mask)[[0, 1, 6]] for mask in masks]),
        [Peer("scikit-image", (), each(regionprops_shape))],
        within(1e-12),
        "lesion",
        1,
        {"cpu": 32},
        on_device=False,
    )


@cache
def _lesions(side: int) -> tuple[Pixels, Mask]:
    made = [
        phantom(label, 0, (1, side, side), size=(8, 0.7, 0.7)) for label in ("benign", "malignant")
    ]
    return np.concatenate([p.pixels for p in made]), np.concatenate([p.mask for p in made])


def _block_means(grids: Array) -> Array:
    return grids.reshape(len(grids), 4, IMAGE.cells // 4, 4, -1).mean(axis=(2, 4))


def _unit_scales(grids: Array) -> Array:
    return np.ones((len(grids), 3), np.float32)
