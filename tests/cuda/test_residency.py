"""The main job on the device: what crosses to the host, and the kernels that keep it there."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.batch_layout import plane_table
from gpucad.bench.main_job import are_identical
from gpucad.features.extents import fetched, slice_areas, tightened
from gpucad.features.recipes import PORTABLE, groups_of
from gpucad.lesions import Box, Lesion, Plan, whole_window
from gpucad.networks.runtime import standardise
from gpucad.phantoms import wide_phantom
from gpucad.pipeline import analyse
from gpucad.segmentation import outline, search
from gpucad.segmentation.windows import Grid

PLAN = Plan("auto", groups_of(PORTABLE), substantial=True)
seeds = st.integers(0, 2**32)


@pytest.fixture
def volume(monkeypatch):
    """Make a volume in which the real search runs, and then gives the planted lesions."""
    link = search._link
    # The emulator would take minutes on the full grid. The box alone makes sure of a contour.
    small = replace(
        outline.VOLUME, grid=Grid((6, 16, 16), (1, 2, 2)), level_set_steps=2, box_weight=8
    )
    monkeypatch.setattr(outline.outline_lesions, "__defaults__", (outline.IMAGE, small))
    monkeypatch.setattr("gpucad.features.slices._MOST_SLICES", 2)

    def make(slices, lesions):
        made = wide_phantom(0, (slices, 48, 40 * lesions), (0.7, 0.4, 0.4), (8,) * lesions)
        seen = np.arange(slices // 2 - 2, slices // 2 + 2)
        planted = [
            search.Finding(seen, np.tile([10.0, 30, x + 9, x + 31], (4, 1)), np.ones(4), 1, 0.99)
            for x in range(0, 40 * lesions, 40)
        ]
        monkeypatch.setattr(search, "_link", lambda *given: link(*given)[:0] + planted)
        monkeypatch.setattr(search, "CONFIDENCE", 0)
        return LoadedCase(Scan(made.pixels, made.spacing))

    return make


def test_traffic_grows_with_neither_slices_nor_lesions(cuda, traffic, volume):
    def counted(slices, lesions):
        case = volume(slices, lesions)
        traffic.clear()
        (results,) = analyse([case], PLAN, cuda)
        assert [result.status for result in results] == ["ok"] * lesions
        return traffic["launches"], traffic["uploads"], traffic["downloads"]

    assert counted(12, 2) == counted(20, 3)


def test_the_volume_goes_up_once_and_no_mask_comes_back(cuda, volume, monkeypatch, traffic):
    from emulator.arrays import DeviceArray

    case, crossed = volume(12, 2), {"get": [], "set": []}
    for name, seen in crossed.items():

        def spy(array, *host, seen=seen, copy=getattr(DeviceArray, name)):  # noqa: B008
            seen.append(array)
            return copy(array, *host)

        monkeypatch.setattr(DeviceArray, name, spy)
    monkeypatch.setattr("gpucad.cuda.memory.SLAB_BYTES", 4 * case.scan.pixels[0].size)
    analyse([case], PLAN, cuda)
    assert [slab.size for slab in crossed["set"]] == [case.scan.pixels.size // 3] * 3
    assert max(array.size for array in crossed["get"] if array.itemsize == 1) <= 2


@pytest.mark.parametrize("is_awkward", [False, True])
def test_the_main_job_equals_the_cpu_s(cpu, cuda, volume, is_awkward):
    case, plan = volume(12, 2), replace(PLAN, masks=True, pictures=True)
    if is_awkward:
        tissue = np.ones(case.scan.pixels.shape[1:], bool)
        tissue[20:24, 16:22] = False
        stored = Scan(case.scan.pixels.transpose(0, 2, 1), case.scan.spacing, tissue=tissue.T)
        case = LoadedCase(stored, probe="left")
    (ours,), (theirs,) = (analyse([case], plan, backend) for backend in (cuda, cpu))
    assert all(result.facts["long_mm"] > 2 for result in ours)
    assert are_identical(ours, theirs)
    assert [result.picture for result in ours] == [result.picture for result in theirs]


def test_only_the_device_s_work_holds_its_lock(cuda, traffic, volume, monkeypatch):
    from gpucad import pictures
    from gpucad.archive import views

    events = []

    @contextmanager
    def lock():
        events.append(("taken", traffic.total()))
        yield
        events.append(("released", traffic.total()))

    monkeypatch.setattr(pictures, "draw_lesion", lambda *_: events.append("drawn"))
    monkeypatch.setattr(
        views, "find_views", lambda s, f=views.find_views: events.append("views") or f(s)
    )
    case = volume(12, 1)
    traffic.clear()
    analyse([case], replace(PLAN, masks=True, pictures=True), cuda, lock())
    assert events == ["views", ("taken", 0), ("released", traffic.total()), "drawn"]


def test_a_stream_finishes_its_batch_before_another_may_read_it(cuda, traffic, monkeypatch):
    import threading
    from types import SimpleNamespace

    queued = set()
    stream = SimpleNamespace(synchronize=lambda: queued.discard(threading.get_ident()))
    monkeypatch.setattr(cuda.xp.cuda, "get_current_stream", lambda: stream)
    cuda.map_batches(lambda _: queued.add(threading.get_ident()), range(4))
    assert not queued


@given(seeds)
def test_crops_on_the_device_are_packed_as_numpy_joins_them(cuda, seed):
    rng = np.random.default_rng(seed)
    stack = rng.integers(0, 256, (5, 9, 70), np.uint8)

    def crops(array, start):
        return [array[::2, start:, ::-3], array[3, :, start:], array.T, array[:0], array[1, 2]]

    start = int(rng.integers(9))
    packed = cuda.pack(crops(cuda.to_device(stack), start))
    assert np.array_equal(cuda.to_host(packed), np.concatenate(crops(stack, start), axis=None))


@given(seeds)
def test_standardising_follows_its_formula(backend, seed):
    rng = np.random.default_rng(seed)
    shape = 2, int(rng.choice([1, 77, 40_000], p=[0.2, 0.7, 0.1]))
    images = (
        rng.normal(rng.uniform(0, 300), rng.choice([0, 2, 60]), shape).clip(0, 255).astype("u1")
    )
    images[0, 0] = 0
    deviation = np.sqrt(images.var(axis=1, keepdims=True) + 9)
    exact = (128 + 36 * (images - images.mean(axis=1, keepdims=True)) / deviation).clip(0, 255)
    found = backend.to_host(standardise(backend.to_device(images), backend))
    assert np.abs(found - exact).max() <= 0.501
    assert np.array_equal(found, standardise(images))


@given(seeds)
def test_reaches_are_those_of_the_marked_pixels(backend, seed):
    rng = np.random.default_rng(seed)
    masks = rng.random((3, *rng.integers(1, 90, 2))) < rng.choice([0, 0.002, 0.5])
    directions = rng.normal(size=(3, 4, 2))
    found = backend.mask_reaches(backend.pack([masks]), plane_table([masks.shape]), directions)
    for mask, own, reaches in zip(masks, directions, backend.to_host(found), strict=True):
        y, x = np.nonzero(mask)
        assert reaches.tolist() == [(y * a + x * b).max(initial=-np.inf) for a, b in own]


@given(seeds)
def test_masks_on_the_device_have_the_host_s_bounds_and_areas(cuda, seed):
    rng = np.random.default_rng(seed)
    masks = [rng.random(rng.integers(1, 9, 3)) < share for share in (0.02, 0, 0.6)]
    lesions = [Lesion(Box.of(whole_window(mask.shape)), mask) for mask in masks]
    tight = tightened([replace(one, mask=cuda.to_device(one.mask)) for one in lesions], cuda)
    areas = slice_areas([one.mask for one in tight], cuda)
    for lesion, found, counts in zip(lesions, fetched(tight, cuda), areas, strict=True):
        assert found.box == lesion.tight().box
        assert np.array_equal(found.mask, lesion.tight().mask)
        assert counts.tolist() == found.mask.sum(axis=(1, 2)).tolist()
