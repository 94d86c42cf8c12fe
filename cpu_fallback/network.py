"""Running an 8-bit integer ONNX graph with ONNX Runtime."""

import os
import zlib
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cpu_fallback.compiler import Buffer

# Small images share a call. Larger ones go singly, so that memory follows one image's size.
PIXELS_A_CALL = 1 << 16

# A small network with every operator, and the checksum that exact integer arithmetic gives it.
PROBE = Path(__file__).with_name("probe.onnx")
PROBE_IMAGES = (np.arange(2 * 16 * 32) ** 3 % 251).astype(np.uint8).reshape(2, 16, 32)
PROBE_CHECKSUM = 0x94DD20D9

_ERRORS_ONLY = 3


def run_network(network: Path, images: Buffer) -> dict[str, Buffer]:
    _check_arithmetic()
    return _run(network, images)


def passes_probe(run: Callable[[Path, Buffer], dict[str, Buffer]]) -> bool:
    """Say whether a runtime gives the probe network's exact outputs."""
    outputs = run(PROBE, PROBE_IMAGES)
    joined = b"".join(outputs[name].tobytes() for name in sorted(outputs))
    return zlib.crc32(joined) == PROBE_CHECKSUM


@cache
def _check_arithmetic() -> None:
    """ONNX Runtime has other kernels for each family of processor."""
    if not passes_probe(_run):
        raise RuntimeError("ONNX Runtime's integer arithmetic is not exact on this processor")


def _run(network: Path, images: Buffer) -> dict[str, Buffer]:
    count, rows, cols = images.shape
    if not count:
        blank = _run(network, np.zeros((1, rows, cols), np.uint8))
        return {name: output[:0] for name, output in blank.items()}
    session = _session(network)
    step = max(1, PIXELS_A_CALL // (rows * cols))
    parts = [
        session.run(None, {"images": np.ascontiguousarray(images[first : first + step, None])})
        for first in range(0, count, step)
    ]
    names = [output.name for output in session.get_outputs()]
    return {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(names)}


@lru_cache(maxsize=8)
def _session(network: Path) -> Any:
    """A session that starts no thread, so that a forked child can go on using it."""
    # Unless this is set before the import, the library uploads usage events from a thread.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    options.enable_mem_pattern = False  # it would keep a plan for every shape of input
    return onnxruntime.InferenceSession(network.read_bytes(), options, ["CPUExecutionProvider"])
