"""The stages that outline a lesion and measure its shape."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpucad.archive.cases import Box
from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Mask, Pixels
from gpucad.backend import Backend
from gpucad.bench.peers import segmentation as peers
from gpucad.bench.peers.shape import regionprops_shape
from gpucad.bench.workloads import Peer, Size, Workload, each, overlap, within
from gpucad.errors import CaseError
from gpucad.features.sections import Section
from gpucad.features.shape import shape_features
from gpucad.phantoms import phantom
from gpucad.segmentation import steps
from gpucad.segmentation.outline import Prompt, outline_lesions
from gpucad.segmentation.steps import IMAGE, VOLUME, Parameters

_BATCH = {"cpu": 32, "cuda": 256}
_GRID_BATCH = {"cpu": 2, "cuda": 64}


def diffusion(size: Size) -> Workload:
    parameters, grids, _ = _working_grids(size)
    theirs = partial(peers.simpleitk_diffusion, steps=parameters.diffusion_steps)
    return Workload(
        (grids,),
        lambda backend, grids: steps.diffuse(grids, _unit_scales(grids), parameters, backend),
        [Peer("SimpleITK", ("SimpleITK",), _each_grid(theirs))],
        # The two differ in their conductance, but neither carries grey levels far.
        lambda ours, theirs: within(0, 2)(_block_means(ours), _block_means(theirs)),
        "lesion",
        1,
        _GRID_BATCH,
    )


def sticks(size: Size) -> Workload:
    parameters, grids, _ = _working_grids(size)
    theirs = partial(peers.opencv_sticks, offsets=steps.stick_offsets(parameters.stick_length))
    return Workload(
        (grids,),
        lambda backend, grids: steps.sticks(grids, parameters, backend),
        [Peer("OpenCV", ("cv2",), each(each(theirs)))],
        within(0, 1),
        "lesion",
        1,
        _GRID_BATCH,
    )


def level_set(size: Size) -> Workload:
    """A front that starts as an ellipse and moves to a known outline."""
    parameters, _, masks = _working_grids(size)
    settled = replace(parameters, band=12, level_set_steps=100)

    def run(backend: Backend, phi: Array, speed: Array) -> Array:
        return steps.level_set(phi, speed, _unit_scales(phi), settled, backend) < 0

    start = peers.ellipse(*masks.shape[1:])[None]
    theirs = partial(peers.simpleitk_level_set, steps=100, curvature=parameters.curvature)
    return Workload(
        (np.float32(1) - 2 * start.astype(np.float32), 2 * masks.astype(np.float32) - 1),
        run,
        [Peer("SimpleITK", ("SimpleITK",), _each_grid(theirs))],
        overlap(0.9),
        "lesion",
        1,
        _GRID_BATCH,
    )


def outline(size: Size) -> Workload:
    """Every step from a box to its mask."""
    side = min(size.side, 256)
    crops = _lesions(side)[0]

    def run(backend: Backend, images: Array, _starts: Array) -> Array:
        prompts = [Prompt(Scan(image[None]), Box(0, 0, side, side)) for image in images]
        outlines = outline_lesions(prompts, backend)
        return backend.xp.concatenate([o[0].mask for o in outlines if not isinstance(o, CaseError)])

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
    def run(backend: Backend, masks: Array) -> Array:
        stack = Section(masks.view(np.uint8), masks, (0, 0, 0), np.arange(len(masks)))
        # Only these three are defined alike in scikit-image.
        return shape_features([stack], backend)[:, [0, 1, 6]]

    return Workload(
        _lesions(size.side)[1:],
        run,
        [Peer("scikit-image", (), each(regionprops_shape))],
        within(1e-12),
        "lesion",
        1,
        _BATCH,
    )


@cache
def _lesions(side: int) -> tuple[Pixels, Mask]:
    made = [
        phantom(label, 0, (1, side, side), size=(8, 0.7, 0.7)) for label in ("benign", "malignant")
    ]
    return np.concatenate([p.pixels for p in made]), np.concatenate([p.mask for p in made])


@cache
def _working_grids(size: Size) -> tuple[Parameters, Pixels, Mask]:
    """The steps see no image's size, only an image's grid or, for the large size, a volume's."""
    parameters = VOLUME if size.is_batched else IMAGE
    shape = parameters.grid.shape
    made = phantom("malignant", 0, shape, size=(0.7 if size.is_batched else 8, 0.7, 0.7))
    return parameters, made.pixels[None], made.mask[None]


def _each_grid(peer: Callable[..., Array]) -> Callable[..., Array]:
    """Give a peer an image's grid in two dimensions."""
    return each(lambda *grids: peer(*map(np.squeeze, grids)).reshape(grids[0].shape))


def _block_means(grids: Array) -> Array:
    return grids.reshape(*grids.shape[:2], 4, grids.shape[2] // 4, 4, -1).mean(axis=(1, 3, 5))


def _unit_scales(grids: Array) -> Array:
    return np.ones((len(grids), 3), np.float32)
