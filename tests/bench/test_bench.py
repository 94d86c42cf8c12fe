import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gpucad
from gpucad.bench import forecast, main_job, stages, summary
from gpucad.bench.peers import networks
from gpucad.bench.workloads import SIZES, Peer
from gpucad.cli import main
from gpucad.commands import bench
from gpucad.lesions import Lesion
from gpucad.networks import runtime
from gpucad.phantoms import speckle, wide_phantom
from gpucad.segmentation.steps import VOLUME

SMALL, LARGE = SIZES


def timing(stage, backend, rate, transfer=0.0):
    return stages.Timing(stage, "large", backend, "voxel", rate, None, None, None, 0, transfer, 1)


@pytest.fixture
def small_job(monkeypatch):
    sizes = {"SHAPE": (40, 128, 192), "SPACING": (0.6, 0.25, 0.25), "DIAMETERS": (12,)}
    for name, value in (sizes | {"REPEATS": 1}).items():
        monkeypatch.setattr(main_job, name, value)


@pytest.mark.usefixtures("small_job")
def test_every_stage_agrees_with_its_peers(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(bench, "SIZES", [SMALL])
    assert main(["bench", "--backend", "cpu", "--json", "--plot", str(tmp_path / "p.png")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["stage"] for row in result["timings"]] == list(stages.stages(tmp_path))
    for row in result["timings"]:
        assert row["ratio"] == pytest.approx(row["rate"] / row["peer_rate"])
    with Image.open(tmp_path / "p.png") as picture:
        assert picture.format == "PNG"
    (job,) = result["main_job"]
    assert list(job["shares"]) == ["read", "orient", "search", "outline", "measure", "score"]
    assert "ONNX Runtime" in job["peer_seconds"]


@pytest.mark.usefixtures("small_job")
def test_the_timed_job_is_the_one_that_score_runs(cpu, tmp_path):
    main_job.write_phantom(path := tmp_path / "a.nii.gz")
    columns = ["decision", "lesions", "samples", "volume_mm3"]
    scored = gpucad.score(path, model="breast", backend="cpu", quiet=True)
    timed = main_job.MainJob(path, cpu).run()
    assert timed[columns].to_dict("records") == scored[columns].to_dict("records")


def test_the_table_leads_with_the_main_job():
    job = main_job.JobTiming("cpu", (10, 1000, 1000), 2, 0.5, {"read": 0.25}, 4, {"PyTorch": 7})
    text = str(bench.Benchmark([job], [timing("read", "cpu", 1)], {}, {}, {}, {}))
    first, shares, reading, peer = text.splitlines()[:4]
    assert first.startswith("0.50 volumes/s on cpu: 2 lesions")
    assert shares == "  read 25%"
    assert reading.startswith("  0.50× the time that nibabel")
    assert peer.startswith("  3.5× as fast as a pipeline of float32 PyTorch")


@pytest.mark.parametrize("network", ["search", "lesion", "overview"])
@pytest.mark.parametrize("library", ["onnx_runtime", "pytorch"])
def test_a_peer_s_float_network_is_the_shipped_one(cpu, network, library):
    if library == "pytorch":
        pytest.importorskip("torch")
    images = wide_phantom(0, (3, 128, 128), (4, 0.3, 0.3), (14,)).pixels
    floats = getattr(networks, f"in_{library}")(network)(runtime.standardise(images))
    for name, ours in runtime.run(network, images, cpu).items():
        theirs = (runtime.ODDS_UNITS * np.asarray(floats[name])).clip(-128, 127)
        assert np.abs(theirs - ours).mean() < 1 + 0.15 * ours.std()


@pytest.mark.parametrize(("ours", "theirs"), [([1, 2], [1]), ([1], [2]), ([], [])])
def test_a_pipeline_that_finds_other_lesions_is_never_timed(ours, theirs):
    labels = np.zeros((4, 8, 20), int)
    labels[1:3, 2:6, 2:6], labels[1:3, 2:6, 12:18] = 1, 2
    ours, theirs = ([Lesion.around(labels == k) for k in found] for found in (ours, theirs))
    with pytest.raises(gpucad.BackendError, match="the pipeline with a peer finds"):
        main_job.check_same_lesions(labels > 0, ours, theirs, "a peer")


@pytest.mark.parametrize("stage", ["diffusion", "sticks", "level set"])
def test_a_large_grid_is_a_volume_s_and_agrees_with_its_peer(cpu, tmp_path, stage):
    workload = stages.stages(tmp_path)[stage](LARGE)
    assert workload.inputs[0].shape[1:] == VOLUME.grid.shape
    ours, theirs = workload.run(cpu, *workload.inputs), workload.peers[0].run(*workload.inputs)
    assert workload.agrees(ours, np.array(theirs))


def test_a_result_that_differs_from_a_peer_s_is_never_timed(cpu, tmp_path):
    workload = stages.stages(tmp_path)["autocovariance"](SMALL)
    right = workload.peers[0].run
    wrong = Peer("an impostor", (), lambda *inputs: [v + 1e-6 for v in right(*inputs)])
    with pytest.raises(gpucad.BackendError, match="differs from an impostor's"):
        list(stages.time_stage("autocovariance", SMALL, replace(workload, peers=[wrong]), [cpu]))


def test_a_gpu_result_that_differs_from_the_cpu_s_is_never_timed(cuda, tmp_path):
    workload = stages.stages(tmp_path)["sticks"](SMALL)
    skewed = replace(workload, run=lambda backend, grids: grids // (1 + (backend is cuda)))
    with pytest.raises(gpucad.BackendError, match="differs from the CPU's"):
        list(stages.time_stage("sticks", SMALL, skewed, [cuda]))


@pytest.mark.parametrize("plot", ["plot.txt", "file/plot.png", "folder.png"])
def test_a_plot_that_cannot_be_written_is_refused_before_timing(monkeypatch, tmp_path, plot):
    (tmp_path / "file").touch()
    (tmp_path / "folder.png").mkdir()
    monkeypatch.delattr(bench, "_time_stages")
    with pytest.raises(gpucad.InputError, match=plot):
        gpucad.benchmark(plot=tmp_path / plot)


def test_the_bottleneck_is_the_slowest_step():
    timings = [timing("read", "cpu", 3e8), timing("texture", "cpu", 1e8)]
    verdicts = summary.bottlenecks([*timings, timing("texture", "cuda", 6e10, transfer=4)])
    assert verdicts == {
        "cpu": "texture: it takes 75% of a core's time",
        "cuda": "reading: keeping this GPU busy takes 50 decoding cores",
    }


def test_a_forecast_scales_its_sample_to_the_archive(tmp_path, monkeypatch):
    for number in range(100):
        Image.fromarray(speckle((1, 24, 24))[0]).save(tmp_path / f"{number}.png")
    clock = iter(range(10**6))
    monkeypatch.setattr(forecast, "perf_counter", lambda: next(clock) / 10)
    predicted = gpucad.benchmark(tmp_path, backend="cpu", workers=4, quiet=True)
    assert (predicted.cases, predicted.sampled) == (100, forecast.DRAWS)
    assert predicted.seconds == pytest.approx(100 * (0.1 + 0.1) / 4)


def test_an_unreadable_archive_has_no_forecast(tmp_path):
    (tmp_path / "a.png").write_text("not an image")
    with pytest.raises(gpucad.InputError, match="none of the sampled cases can be read"):
        gpucad.benchmark(tmp_path, quiet=True)
