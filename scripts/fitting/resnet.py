"""The networks' shared form: the first stages of a pretrained ResNet-18, with small heads.

``wire`` states the order of the layers once. PyTorch runs it here, and the exporter runs it again
to write each layer as an ONNX node.
"""

import torch
from torch import nn
from torch.nn import functional

from gpucad.networks.runtime import ODDS_UNITS

PRETRAINED = "timm/resnet18.a1_in1k"
WIDTHS = (64, 128, 256)
# One unit of the float networks' input, in standardised grey levels.
INPUT_UNIT = 40

# Each network's stages, its maps at a quarter of the input's size, and its maps of the last stage.
FORMS = {
    "search": (3, {"lesion": 1}, {}),
    "lesion": (3, {"boxed": 4, "unboxed": 4}, {"malignant": 1, "present": 1}),
    "overview": (2, {}, {"side": 5, "other_organ": 1}),
}


def wire(run, form, images):
    """Pass images through ``run``'s operations, and return the named maps.

    Tensors that are added must share a scale once they are integers, so they name a ``stream``.
    """
    stages, fine_heads, coarse_heads = FORMS[form]
    x, skips = run.pool(run.convolve("stem", images, stream="stage0")), []
    for stage in range(stages):
        stream = f"stage{stage}"
        for block in range(2):
            name = f"{stream}_{block}"
            change = run.convolve(f"{name}_b", run.convolve(f"{name}_a", x), stream, signed=True)
            if stage and not block:
                x = run.convolve(f"{name}_skip", x, stream, signed=True)
            x = run.add(x, change, stream)
        skips.append(x)
    maps = {name: run.head(name, x) for name in coarse_heads}
    if fine_heads:
        for stage in (1, 0):
            stream = f"up{stage}"
            coarse = run.double(run.convolve(f"{stream}_narrow", x, stream, signed=True))
            fine = run.convolve(f"{stream}_skip", skips[stage], stream, signed=True)
            x = run.convolve(f"{stream}_mix", run.add(fine, coarse, stream))
        maps |= {name: run.head(name, x) for name in fine_heads}
    return maps


class Network(nn.Module):
    """One of ``FORMS``. It takes standardised uint8 images (n, rows, cols), and gives log-odds."""

    def __init__(self, form):
        super().__init__()
        self.form = form
        stages, fine_heads, coarse_heads = FORMS[form]
        layers = {"stem": _layer(1, 64, 7, 2)}
        for stage, width in enumerate(WIDTHS[:stages]):
            before, stride = (WIDTHS[stage - 1], 2) if stage else (width, 1)
            layers[f"stage{stage}_0_a"] = _layer(before, width, 3, stride)
            layers |= {f"stage{stage}_{n}": _layer(width, width, 3) for n in ("0_b", "1_a", "1_b")}
            if stage:
                layers[f"stage{stage}_0_skip"] = _layer(before, width, 1, stride)
        if fine_heads:
            for stage, before, width in ((1, 256, 64), (0, 64, 32)):
                layers[f"up{stage}_narrow"] = _layer(before, width, 1)
                layers[f"up{stage}_skip"] = _layer(WIDTHS[stage], width, 1)
                layers[f"up{stage}_mix"] = _layer(width, width, 3)
        self.layers = nn.ModuleDict(layers)
        heads = {name: nn.Conv2d(32, maps, 3, padding=1) for name, maps in fine_heads.items()}
        heads |= {name: nn.Conv2d(WIDTHS[stages - 1], n, 1) for name, n in coarse_heads.items()}
        self.heads = nn.ModuleDict(heads)
        self.to(memory_format=torch.channels_last)

    def forward(self, images):
        centred = (images[:, None].float() - 128) / INPUT_UNIT
        return wire(self, self.form, centred.contiguous(memory_format=torch.channels_last))

    def convolve(self, name, x, stream=None, signed=False):
        x = self.layers[name](x)
        return x if signed else x.relu_()

    def head(self, name, x):
        x = functional.dropout2d(x, 0.3, self.training and name == "malignant")
        return self.heads[name](x).float().clamp(-128 / ODDS_UNITS, 127 / ODDS_UNITS)

    def add(self, one, other, stream):
        return (one + other).relu_()

    def pool(self, x):
        return functional.max_pool2d(x, 3, 2, 1)

    def double(self, x):
        return functional.interpolate(x, scale_factor=2)


def pretrained(form):
    """Return a network whose encoder has ImageNet's weights. Its first layer stays as it is."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
    network = Network(form)
    for name, layer in network.layers.items():
        if not name.startswith("up"):
            for module, source in zip(layer, _names_in_timm(name), strict=True):
                module.load_state_dict({k: weights[f"{source}.{k}"] for k in module.state_dict()})
    network.layers["stem"].requires_grad_(False)
    return network


def _names_in_timm(name):
    if name == "stem":
        return "conv1", "bn1"
    stage, block, part = name.removeprefix("stage").split("_")
    parts = {"a": ("conv1", "bn1"), "b": ("conv2", "bn2"), "skip": ("downsample.0", "downsample.1")}
    return [f"layer{int(stage) + 1}.{block}.{module}" for module in parts[part]]


def _layer(before, after, size, stride=1):
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after))
