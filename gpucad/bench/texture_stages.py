"""The stages that measure texture."""

import numpy as np

from gpucad.arrays import Array
from gpucad.backend import Backend
from gpucad.batch_layout import plane_table
from gpucad.bench.peers import texture as peers
from gpucad.bench.workloads import Peer, Size, Workload, each, within
from gpucad.features.autocovariance import autocovariance_features
from gpucad.features.maps import laws_energy, lbp
from gpucad.in_memory import extract_features
from gpucad.phantoms import speckle

# scikit-image rounds exact ties either way, which moves up to 2% of its codes.
TIES = 0.02

_RADII = (1, 2, 3)


def texture(size: Size) -> Workload:
    """Recipe ``ovarian``: LBP and Laws energy, fused."""
    return Workload(
        (speckle((2, size.side, size.side)),),
        lambda backend, stack: extract_features(stack, backend=backend.NAME).to_numpy(),
        [
            Peer("scikit-image + OpenCV", ("cv2",), each(peers.ovarian_features)),
            Peer("cupyx.scipy.ndimage", ("cupyx",), peers.cupyx_features, "cuda"),
        ],
        within(TIES),
        "voxel",
        size.side**2,
        {"cpu": 32, "cuda": 4096},
    )


def lbp_maps(size: Size) -> Workload:
    def run(backend: Backend, stack: Array) -> Array:
        return backend.xp.stack([lbp(stack, 8 * r, r, backend.NAME) for r in _RADII], axis=1)

    return Workload(
        (speckle((2, size.side, size.side)),),
        run,
        [Peer("scikit-image", (), each(lambda image: [peers.lbp_codes(image, r) for r in _RADII]))],
        lambda ours, theirs: (ours != theirs).mean() < TIES,
        "voxel",
        size.side**2,
        {"cpu": 16, "cuda": 256},
    )


def laws_maps(size: Size) -> Workload:
    return Workload(
        (speckle((2, size.side, size.side)),),
        lambda backend, stack: laws_energy(stack, backend.NAME).swapaxes(0, 1),
        [Peer("OpenCV", ("cv2",), each(peers.laws_maps))],
        within(1e-4, 1e-5),
        "voxel",
        size.side**2,
        {"cpu": 2, "cuda": 128},
    )


def autocovariance(size: Size) -> Workload:
    def run(backend: Backend, stack: Array, region: Array) -> Array:
        planes = plane_table([stack.shape])
        sums = backend.autocovariance_sums(stack.ravel(), region.ravel(), planes)
        return autocovariance_features(backend.to_host(sums))

    stack = speckle((2, size.side, size.side))
    plain = each(peers.autocovariance_features)
    return Workload(
        (stack, np.ones(stack.shape, bool)),
        run,
        [Peer("NumPy", (), plain), Peer("CuPy", ("cupy",), plain, "cuda")],
        within(0, 1e-9),
        "voxel",
        size.side**2,
        {"cpu": 32, "cuda": 1024},
    )
