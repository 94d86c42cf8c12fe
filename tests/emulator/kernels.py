"""CuPy's RawModule, with g++ for NVRTC and fibres for threads."""

import ctypes
import os
import re
import subprocess
import tempfile
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np
from emulator.arrays import DeviceArray
from emulator.traffic import TRAFFIC

from gpucad.atomic import atomic_path

HEADERS = [Path(__file__).with_name(f"{name}_on_fibres.h") for name in ("cuda", "ptx")]
KERNEL = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\([^)]*\)\s*)?(\w+)")
SANITIZE = "libasan" in os.environ.get("LD_PRELOAD", "")


class RawModule:
    def __init__(self, *, code, options=()):
        assert "--fmad=false" in options, "the GPU would fuse what the CPU rounds twice"
        self.library = _build(code, tuple(o for o in options if o.startswith(("-D", "-I"))))

    def get_function(self, name):
        return Kernel(self.library, name)


class Kernel:
    """Runs every launch in both thread orders, and demands the same bytes from each."""

    def __init__(self, library, name):
        self.name = name
        self.launch = getattr(library, f"launch_{name}")
        self.launch.restype = ctypes.c_bool
        describe = getattr(library, f"signature_{name}")
        describe.restype = ctypes.c_char_p
        self.signature = describe().decode().split()

    def __call__(self, grid, block, args):
        TRAFFIC["launches"] += 1
        assert np.prod(block) <= 1024
        assert max(grid[1:], default=1) <= 65535
        for position, (expected, given) in enumerate(zip(self.signature, args, strict=True)):
            code = _type_code(given)
            assert code == expected or (expected, code[0]) == ("*V", "*"), (
                f"argument {position} of {self.name} is {code}, not {expected}"
            )

        arrays = [a for a in args if isinstance(a, DeviceArray) and a.flags.writeable]
        before = [a.copy() for a in arrays]
        self._run(grid, block, args, backwards=True)
        results = [a.tobytes() for a in arrays]
        for array, original in zip(arrays, before, strict=True):
            array[...] = original
        self._run(grid, block, args, backwards=False)
        same = results == [a.tobytes() for a in arrays]
        assert same, f"{self.name} depends on the order of its threads"

    def _run(self, grid, block, args, backwards):
        sizes = (ctypes.c_uint * 6)(*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
        values = [np.array(a.ctypes.data if isinstance(a, DeviceArray) else a) for a in args]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        finished = self.launch(sizes, backwards, pointers)
        assert finished, f"threads of {self.name} wait at different barriers"


def _type_code(argument):
    if isinstance(argument, DeviceArray):
        assert argument.flags.c_contiguous, "a kernel sees only an array's first address"
        return "*" + argument.dtype.str[1:]
    assert isinstance(argument, np.generic), f"a kernel cannot take a {type(argument).__name__}"
    return argument.dtype.str[1:]


@cache
def _build(code, options):
    source = code + "".join(f"\nEMULATE({name})" for name in KERNEL.findall(code))
    flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-w", *options]
    # The sanitizer's inputs are tiny, so optimising would take longer than it saves.
    flags += ["-fsanitize=address", "-O0"] if SANITIZE else []
    digest = sha256(
        repr((source, flags, [path.read_bytes() for path in HEADERS])).encode()
    ).hexdigest()
    library = Path(tempfile.gettempdir(), f"gpucad-emulator-{os.getuid()}", f"{digest[:24]}.so")
    if not library.exists():
        with atomic_path(library) as draft:
            included = [f"-include{path}" for path in HEADERS]
            command = ["g++", *flags, "-shared", "-fPIC", *included, "-o", draft]
            subprocess.run([*command, "-x", "c++", "-"], input=source, text=True, check=True)
    # Holding the GIL keeps Python's threads from launching at the same time.
    return ctypes.PyDLL(library)
