"""Every kernel compiles for real GPUs, with no register spilled to memory. No driver is needed."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from emulator.kernels import KERNEL

import gpucad
from gpucad.lbp_rings import feature_rings

FILES = sorted(Path(gpucad.__file__).with_name("cuda").glob("*.cu"))


def compile_log(source, options):
    nvrtc = import_module("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source, b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return log.decode()


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_no_register_spills(cuda, required, path, architecture):
    required(find_spec("cuda") and find_spec("cuda.bindings"), "NVRTC")
    from gpucad.cuda.launch import OPTIONS
    from gpucad.cuda.texture import ring_macros

    as_cupy_does = ["--std=c++17", "-ftz=true", f"-arch={architecture}"]
    macros = [f"-D{macro}" for macro in ring_macros(feature_rings())]
    options = [*OPTIONS, *as_cupy_does, *macros, "--ptxas-options=-v", "--no-cache"]
    log = compile_log(path.read_bytes(), options)
    kernels = KERNEL.findall(path.read_text(encoding="utf-8"))
    spills = dict(re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", log))
    assert {name: spills[name] for name in kernels} == dict.fromkeys(kernels, "0")


@pytest.mark.parametrize("macros", [[], ["-DARCHITECTURE=700"]], ids=["tensor cores", "dp4a"])
def test_networks_compile_for_older_cards(cuda, required, macros):
    """NVRTC 13 has no target before sm_75, so that one also compiles the code for earlier cards."""
    required(find_spec("cuda") and find_spec("cuda.bindings"), "NVRTC")
    from gpucad.cuda.launch import OPTIONS, SOURCES

    options = [*OPTIONS, "--std=c++17", "-arch=sm_75", *macros, "--ptxas-options=-v"]
    assert "convolve_128" in compile_log(
        (SOURCES / "network.cu").read_bytes(), [*options, "--no-cache"]
    )
