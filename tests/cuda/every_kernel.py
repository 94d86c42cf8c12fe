"""Launch every kernel on small, awkward inputs. The sanitizers run this file."""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from awkward_sections import awkward_section
from emulator.kernels import KERNEL
from network_reference import Graph

import gpucad
from gpucad.backend import gpu_count, select_backend
from gpucad.features.radiology import radiology_features
from gpucad.features.volume.measure import measure_solids
from gpucad.features.volume.voxels import Solid
from gpucad.phantoms import phantom, speckle


def exercise_network():
    graph = Graph(0)
    pooled = graph.pool(graph.conv(graph.images, 64, 7, 2))
    wide = graph.conv(pooled, 128, 1)
    narrow = graph.enlarge(graph.conv(graph.add(wide, wide), 16, 1, 2))
    head = graph.conv(graph.add(graph.conv(narrow, 32), graph.conv(narrow, 32, 1)), 3)
    cuda = select_backend("cuda")
    with tempfile.TemporaryDirectory() as folder:
        path = graph.save(Path(folder, "net.onnx"), [head])
        cuda.run_network(path, cuda.to_device(speckle((3, 16, 48))))


def exercise():
    exercise_network()
    solid = Solid(speckle((7, 15, 14)), np.ones((4, 7, 6), bool), (1, 4, 3), (0.5, 0.2, 0.3))
    measure_solids([solid], select_backend("cuda"))
    radiology_features([awkward_section(seed) for seed in range(4)], select_backend("cuda"))
    for shape in [(2, 17, 19), (1, 67, 127)]:
        stack = speckle(shape)
        gpucad.extract_features(stack, backend="cuda")
        gpucad.extract_features(stack, np.ones(shape), "breast", "cuda")
        gpucad.lbp(stack, 12, 1.5, "cuda")
        gpucad.laws_energy(stack, "cuda")
    volume = phantom("malignant", 0, (9, 41, 47))
    gpucad.segment(volume.pixels[4], box=(0, 3, 47, 38), backend="cuda")
    gpucad.segment(volume.pixels, box=(2, 3, 45, 41, 0, 9), backend="cuda")


def main():
    if gpu_count():
        import cupy

        cupy.cuda.set_allocator(None)  # the pool would hide an overrun inside its own blocks
    else:
        from emulator.networks import run_network
        from emulator.stand_ins import STAND_INS

        sys.modules.update(STAND_INS)
        mock.patch("gpucad.cuda.run_network", run_network).start()
    from gpucad.cuda import launch

    with mock.patch.object(launch, "_kernel", wraps=launch._kernel) as fetch:
        exercise()
    launched = {call.args[0] for call in fetch.call_args_list}
    written = {
        f"{path.stem}.{name}"
        for path in launch.SOURCES.glob("*.cu")
        for name in KERNEL.findall(path.read_text(encoding="utf-8"))
    }
    if written != launched:
        sys.exit(f"never launched: {', '.join(sorted(written - launched))}")
    print(f"{len(launched)} kernels ran")


if __name__ == "__main__":
    main()
