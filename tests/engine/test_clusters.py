"""Real Dask processes, all on loopback."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from http.client import HTTPConnection
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import dask
import nibabel
import numpy as np
import psutil
import pytest
from distributed import Security, rpc
from pandas.testing import assert_frame_equal
from scan_files import dicom, noise, save

import gpucad
from gpucad.archive.cases import Box, Case
from gpucad.archive.patients import SECRET_VARIABLE, pseudonym
from gpucad.backend import gpu_count
from gpucad.engine import cluster, coordinator, dispatch, launcher
from gpucad.engine.jobs import Job
from gpucad.errors import BackendError, GpucadError
from gpucad.lesions import Plan
from gpucad.phantoms import phantom

FAULTS = Path(__file__).with_name("faults")
JOB = Job(Plan("field", ("lbp", "laws")), "cpu", timeout=60)
FEATURES = [sys.executable, "-m", "gpucad", "features", "--recipe=ovarian", "--backend=cpu"]
WITH_FAULTS = {**os.environ, "PYTHONPATH": os.pathsep.join([str(FAULTS), *sys.path])}


@pytest.fixture(scope="module")
def owner():
    """The client that a local cluster of two workers was started for."""
    with cluster.local_cluster(JOB, workers=2, most=2) as client:
        yield client


@pytest.fixture
def address(owner):
    """That cluster as an existing one: runs have its address, and Dask's configuration."""
    tls = {
        "ca-file": owner.security.tls_ca_file,
        "client": {"cert": owner.security.tls_client_cert, "key": owner.security.tls_client_key},
    }
    tls = dask.config.get("distributed.comm.tls") | tls
    with dask.config.set(distributed__comm__require_encryption=True, distributed__comm__tls=tls):
        yield owner.scheduler.address


def listening():
    """The addresses at which the processes that these tests started listen."""
    return [
        connection.laddr
        for process in psutil.Process().children(recursive=True)
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN
    ]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_an_existing_cluster_gives_the_same_table(make_cases, measure, address):
    cases = make_cases(*range(30))
    cases[7].image.unlink()
    expected = measure(cases)
    assert_frame_equal(measure(cases, scheduler=address), expected, check_exact=True)
    with cluster.existing_cluster(address) as client:
        assert_frame_equal(measure(cases, scheduler=client), expected, check_exact=True)
        assert client.status == "running"


def test_the_record_names_the_backend_that_workers_used(make_cases, address, tmp_path):
    if gpu_count():
        pytest.skip("there is a GPU")
    output = tmp_path / "f.csv"
    gpucad.feature_table(make_cases("a")[0].image, output, recipe="ovarian", scheduler=address)
    record = json.loads(output.with_name("f.csv.run.json").read_text())
    assert (record["backend"], record["scheduler"]) == ("cpu", address)


def test_workers_make_pseudonyms_with_the_runs_secret(measure, address, tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, str(tmp_path / "unknown to the workers"))
    scan = save(dicom(noise(1, 48, 48), PatientID="12345"), tmp_path / "a.dcm")
    assert measure([Case("a", scan)], scheduler=address).group.tolist() == [pseudonym(b"12345")]


def test_a_local_cluster_listens_only_on_loopback(address):
    assert address in {f"tls://{ip}:{port}" for ip, port in listening()}
    assert {ip for ip, _ in listening()} == {"127.0.0.1"}


def test_a_local_cluster_answers_only_to_its_own_credential(owner):
    workers = owner.scheduler_info()["workers"]
    doors = [owner.scheduler.address, *workers, *(one["nanny"] for one in workers.values())]

    async def answers(door, security):
        with suppress(OSError, RuntimeError):
            async with rpc(
                door,
                timeout=0.2 if security is not owner.security else 30,
                connection_args=security.get_connection_args("client"),
            ) as server:
                return bool(await server.identity())
        return False

    async def knock():
        plain = [door.replace("tls:", "tcp:") for door in doors]
        return [
            await asyncio.gather(*(answers(door, security) for door in addresses))
            for addresses, security in [
                (doors, owner.security),
                (doors, trusting),
                (plain, Security()),
            ]
        ]

    # It trusts the cluster, so that any refusal is the cluster's.
    trusting = Security.temporary()
    trusting.tls_ca_file = owner.security.tls_ca_file
    assert asyncio.run(knock()) == [[True] * 5, [False] * 5, [False] * 5]


def test_a_local_cluster_serves_nothing_over_http(owner):
    workers = owner.scheduler_info()["workers"].values()
    ports = [one["services"]["dashboard"] for one in (owner.scheduler_info(), *workers)]
    assert len(listening()) == 5 + len(ports)
    for port in ports:
        for route in ("/health", "/metrics", "/json/identity.json", "/info/main/logs.html"):
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", route)
                assert connection.getresponse().status == 404


def test_a_gpu_cluster_is_not_asked_to_size_the_memory(monkeypatch):
    """In a container, NVML refuses that for a MIG instance."""

    def start(device_memory_limit="default", data=None, **options):
        if device_memory_limit is not None or data is None:
            raise PermissionError
        return options

    stand_in = SimpleNamespace(LocalCUDACluster=start, __spec__=ModuleSpec("dask_cuda", None))
    monkeypatch.setitem(sys.modules, "dask_cuda", stand_in)
    monkeypatch.setattr("gpucad.backend.gpu_count", lambda: 3)
    options = launcher._cluster(replace(JOB, backend="cuda"), None, most=9)
    assert (options["n_workers"], options["security"]) == (3, True)


def test_an_unfit_worker_is_reported_before_any_work(make_cases, measure, address, tmp_path):
    cases = make_cases("a")
    with cluster.existing_cluster(address) as client:
        odd = [next(iter(client.nthreads()))]
        client.run(exec, "import gpucad; gpucad.__version__ = '0.0.1'", {}, workers=odd)
        try:
            with pytest.raises(GpucadError, match=f"{odd[0]} has gpucad version 0.0.1"):
                measure(cases, scheduler=client)
        finally:
            client.run(exec, f"import gpucad; gpucad.__version__ = {gpucad.__version__!r}", {})

        with pytest.raises(GpucadError, match=r"cannot see .*elsewhere.*on tls://"):
            dispatch.enrol(client, Job(JOB.plan, "cpu", 60, probes=(tmp_path / "elsewhere",)))
        with pytest.raises(GpucadError, match="lbp=0"):
            dispatch.enrol(client, Job(JOB.plan, "cpu", 60, version=(gpucad.__version__, "lbp=0")))


def test_backend_cuda_never_falls_back_on_a_cluster(make_cases, measure, address):
    if gpu_count():
        pytest.skip("there is a GPU")
    with pytest.raises(BackendError, match="backend cuda"):
        measure(make_cases("a"), scheduler=address, backend="cuda")


def test_a_wrong_address_is_one_line(make_cases, tmp_path):
    image = make_cases("a")[0].image
    command = [*FEATURES, image, "-o", tmp_path / "features.csv", "--scheduler=tpc://127.0.0.1:1"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert "cannot reach a scheduler at tpc://" in run.stderr.splitlines()[-1]


def test_crashes_and_hangs_cost_their_own_cases_alone(make_cases, measure, monkeypatch):
    faulty = ["crashes", "crashes-once", "breaks-context-once", "kills-scheduler-once", "hangs"]
    cases = make_cases(*range(5), *faulty, *range(5, 10))
    expected = measure(cases).set_index("id")

    monkeypatch.syspath_prepend(FAULTS)
    table = measure(cases, workers=2, timeout=3).set_index("id")

    assert len(list(cases[0].image.parent.glob("*.seen"))) == 4
    assert table.message["crashes"].startswith("worker crashed")
    assert table.message["hangs"].startswith("timed out")
    guilty = ["crashes", "hangs"]
    assert table.message.drop(guilty).unique().tolist() == [""]
    assert_frame_equal(table.drop(guilty), expected.drop(guilty), check_exact=True)


@pytest.mark.parametrize(("name", "cause"), [("crashes", "worker crashed"), ("hangs", "timed out")])
def test_a_small_job_survives_its_reader(make_cases, tmp_path, name, cause):
    folder = make_cases("a", name, "z")[0].image.parent
    command = [*FEATURES, folder, "-o", tmp_path / "features.csv", "--timeout=1"]
    run = subprocess.run(command, env=WITH_FAULTS, capture_output=True, text=True)
    assert run.returncode == 3, run.stderr
    assert "2 ok, 1 error" in run.stderr
    assert f"1 {cause}, such as {name}" in run.stderr


@pytest.mark.parametrize("workers", ["--workers=1", "--workers=2"])
def test_signals_leave_no_process_and_a_run_that_resumes(make_cases, tmp_path, workers):
    cases = make_cases(*range(12), "hangs")
    seen = cases[-1].image.with_suffix(".seen")
    command = [*FEATURES, seen.parent, "-o"]

    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        run = psutil.Popen(
            [*command, tmp_path / "resumed.csv", workers],
            env=WITH_FAULTS,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with run:
            try:
                wait_until(lambda run=run: seen.exists() or run.poll() is not None)
                family = run.children(recursive=True)
            finally:
                run.send_signal(stop)
            assert "Traceback" not in run.communicate()[1]
        assert run.returncode not in (0, 3)
        assert family
        assert stop == signal.SIGKILL or not any(process.is_running() for process in family)
        wait_until(lambda family=family: not any(map(is_running, family)))
        seen.unlink()
        make_cases(stop.name)

    for name in ("resumed.csv", "fresh.csv"):
        subprocess.run([*command, tmp_path / name], check=True, capture_output=True)
    assert (tmp_path / "resumed.csv").read_bytes() == (tmp_path / "fresh.csv").read_bytes()


def test_a_script_needs_no_main_guard_and_a_small_job_no_dask(make_cases, tmp_path):
    make_cases(*"abc")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, gpucad\n"
        "for workers in (None, 2):\n"
        "    gpucad.feature_table(\n"
        "        'archive', f'{workers}.csv', recipe='ovarian', backend='cpu', workers=workers\n"
        "    )\n"
        "    print('dask' in sys.modules)\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    run = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.stdout.split() == ["False", "True"], run.stderr
    assert (tmp_path / "None.csv").read_bytes() == (tmp_path / "2.csv").read_bytes()


@pytest.mark.parametrize(("recipe", "region"), [("ovarian", "field"), ("full", "box")])
def test_a_gpu_cluster_equals_the_cpu(gpu, tmp_path, measure, monkeypatch, recipe, region):
    if not find_spec("dask_cuda"):
        pytest.skip("dask-cuda is not installed")
    cases = []
    for seed in range(12):
        image = tmp_path / f"{seed}.nii.gz"
        pixels = phantom("malignant", seed, shape=(12, 80 + seed, 96)).pixels
        nibabel.save(nibabel.Nifti1Image(pixels.T, np.diag([0.2, 0.25, 0.8, 1])), image)
        cases.append(Case(str(seed), image, box=Box(12, 12, 84, 70, 1, 11)))
    expected = measure(cases, recipe=recipe, region=region)

    monkeypatch.setitem(coordinator.SMALL_JOB_WORK, "cuda", 0)
    table = measure(cases, recipe=recipe, region=region, backend=gpu.NAME)
    assert set(table.status) == {"ok"}
    assert table.to_csv() == expected.to_csv()


@pytest.mark.parametrize(
    ("scans", "most", "is_local"), [(1, 10**6, True), (1, 1, False), (2, 10**6, False)]
)
def test_one_scan_starts_no_cluster(make_cases, measure, monkeypatch, scans, most, is_local):
    class ClusterStartedError(Exception):
        pass

    def start(*_):
        raise ClusterStartedError

    monkeypatch.setitem(coordinator.SMALL_JOB_WORK, "cpu", scans * coordinator.CASE_WORK)
    monkeypatch.setattr(coordinator, "LONE_SCAN_VOXELS", most)
    monkeypatch.setattr(coordinator, "_run_on_workers", start)
    with nullcontext() if is_local else pytest.raises(ClusterStartedError):
        assert measure(make_cases(*range(scans))).status.unique().tolist() == ["ok"]
