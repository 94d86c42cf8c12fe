"""Compiling a .cu file and launching its kernels."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import cupy
import numpy as np

SOURCES = Path(__file__).parent

# Fusing a × b + c would round once where the CPU rounds twice.
OPTIONS = ("--fmad=false", f"-I{SOURCES}")

# CuPy would pass Python's numbers as 64 bits wide.
_NARROW = {bool: np.int32, int: np.int32, float: np.float32}


def launch(
    name: str,
    blocks: int | tuple[int, ...],
    threads: int | tuple[int, ...],
    *arguments: Any,
    defines: tuple[str, ...] = (),
) -> None:
    """Queue a kernel on the current stream.

    Parameters
    ----------
    name
        ``file.kernel``, for an ``extern "C"`` kernel in ``file.cu``.
    arguments
        Contiguous device arrays and numbers. Python's numbers become ``int`` and ``float``.
    defines
        Macros to compile the file with, as ``NAME=value``.
    """
    grid, block = (size if isinstance(size, tuple) else (size,) for size in (blocks, threads))
    if all(grid):
        values = tuple(_NARROW[type(a)](a) if type(a) in _NARROW else a for a in arguments)
        _kernel(name, defines, cupy.cuda.runtime.getDevice())(grid, block, values)


def blocks_for(items: Any, per_block: int) -> Any:
    """Divide, rounding up."""
    return -(-items // per_block)


@cache
def _kernel(name: str, defines: tuple[str, ...], _device: int) -> Any:
    file, function = name.split(".")
    return _module(file, defines).get_function(function)


@cache
def _module(file: str, defines: tuple[str, ...]) -> Any:
    # CuPy's disk cache keys on the source and the options, but not on the headers included.
    headers = sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.cuh"))))
    macros = (f"-D{define}" for define in (*defines, f"HEADERS=0x{headers.hexdigest()[:16]}"))
    code = (SOURCES / f"{file}.cu").read_text(encoding="utf-8")
    return cupy.RawModule(code=code, options=(*OPTIONS, *macros))
