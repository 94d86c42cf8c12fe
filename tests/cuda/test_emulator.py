"""The emulator catches the faults that it is there for, and the kernels have none of them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from emulator.arrays import on_device
from emulator.kernels import RawModule

from gpucad.backend import gpu_count


@pytest.fixture(autouse=True)
def _compiler(required):
    required(shutil.which("g++"), "g++")


def run(body, *arguments):
    code = f'extern "C" __global__ void planted(int* out) {{ __shared__ int s[64]; {body} }}'
    out = on_device(np.zeros(64, np.int32))
    kernel = RawModule(code=code, options=("--fmad=false",)).get_function("planted")
    kernel((1,), (64,), arguments or (out,))
    return out.get()


def test_a_barrier_orders_threads():
    body = "s[threadIdx.x] = threadIdx.x; __syncthreads(); out[threadIdx.x] = s[63 - threadIdx.x];"
    np.testing.assert_array_equal(run(body), np.arange(64)[::-1])


def test_a_missing_barrier_is_caught():
    with pytest.raises(AssertionError, match="order of its threads"):
        run("s[threadIdx.x] = threadIdx.x; out[threadIdx.x] = s[63 - threadIdx.x];")


def test_shared_memory_starts_poisoned():
    assert run("out[threadIdx.x] = s[threadIdx.x]; s[threadIdx.x] = out[threadIdx.x] & 0;").all()


@pytest.mark.parametrize("argument", [on_device(np.zeros(64)), np.zeros(64, np.int32), 3])
def test_a_wrong_argument_is_caught(argument):
    with pytest.raises(AssertionError, match=r"argument 0|cannot take"):
        run("out[0] = 0;", argument)


@pytest.mark.skipif(gpu_count() > 0, reason="on a GPU, compute-sanitizer does this")
def test_no_kernel_leaves_its_buffers(required):
    def library(name):
        return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()

    required(Path(library("libasan.so")).is_absolute(), "AddressSanitizer")
    preload = f"{library('libasan.so')} {library('libstdc++.so')}"
    environment = os.environ | {"LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    script = Path(__file__).with_name("every_kernel.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "kernels ran" in done.stdout
