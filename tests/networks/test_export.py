"""The 8-bit graphs against the PyTorch networks that they are written from."""

import numpy as np
import pytest

from gpucad.networks.runtime import ODDS_UNITS, standardise
from gpucad.phantoms import phantom

torch = pytest.importorskip("torch", reason="PyTorch is only in the extra `fit`")


@pytest.mark.parametrize("form", ["search", "lesion", "overview"])
def test_a_graph_gives_its_networks_maps(cpu, tmp_path, form):
    from scripts.fitting.export import export
    from scripts.fitting.resnet import Network

    torch.manual_seed(0)
    images = torch.from_numpy(standardise(phantom("malignant", 0, (12, 64, 80)).pixels))
    network = Network(form)
    with torch.no_grad():
        # Batch normalisation learns the activations' sizes, and the heads come to span some odds.
        for _ in range(30):
            network(images[::2])
        for head in network.heads.values():
            head.weight *= 6
        export(network, images[::2], tmp_path / "network.onnx")
        expected = network(images[1::2])
    maps = cpu.run_network(tmp_path / "network.onnx", images[1::2].numpy().copy())
    assert list(maps) == list(expected)
    for name, stored in maps.items():
        odds = expected[name].numpy()
        error = (stored - 128.0) / ODDS_UNITS - odds
        assert np.sqrt(np.mean(error**2)) < 0.15 * odds.std()
