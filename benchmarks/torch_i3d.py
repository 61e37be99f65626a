"""I3D-ResNet50 in PyTorch, as a baseline and as an independent check of ours."""

import copy
from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class NonLocal(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv3d(channels, channels // 2, 1) for _ in range(3))
        self.out = nn.Conv3d(channels // 2, channels, 1)
        self.bn = nn.BatchNorm3d(channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled = nn.functional.max_pool3d(x, (1, 2, 2))
        q, k, v = (y.flatten(2).mT for y in (self.theta(x), self.phi(pooled), self.g(pooled)))
        y = nn.functional.scaled_dot_product_attention(q, k, v)
        return x + self.bn(self.out(y.mT.unflatten(2, x.shape[2:])))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, taps: int, stride: int, non_local: bool) -> None:
        super().__init__()
        strides = (1, stride, stride)
        self.conv1 = nn.Conv3d(inputs, width, (taps, 1, 1), 1, (taps // 2, 0, 0), bias=False)
        self.conv2 = nn.Conv3d(width, width, (1, 3, 3), strides, (0, 1, 1), bias=False)
        self.conv3 = nn.Conv3d(width, 4 * width, 1, bias=False)
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm3d(n) for n in (width, width, 4 * width))
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample.append(nn.Conv3d(inputs, 4 * width, 1, strides, bias=False))
            self.downsample.append(nn.BatchNorm3d(4 * width))
        self.nl = NonLocal(4 * width) if non_local else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        return self.nl(self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_())


def i3d(non_local: bool = False, seed: int = 0) -> nn.Sequential:
    """The network with seeded weights, under the keys of the field's .pth files."""
    torch.manual_seed(seed)
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv3d(3, 64, (5, 7, 7), 2, (2, 3, 3), bias=False),
        bn1=nn.BatchNorm3d(64),
        relu=nn.ReLU(inplace=True),
        pool1=nn.MaxPool3d((2, 3, 3), 2),
    )
    inputs = 64
    for stage, kernels in enumerate(["333", "3131", "313131", "131"], start=1):
        layers[f"layer{stage}"] = blocks = nn.Sequential()
        for i, taps in enumerate(kernels):
            width, stride = 32 * 2**stage, 2 if stage > 1 and i == 0 else 1
            attends = non_local and stage in (2, 3) and i % 2 == 1
            blocks.append(Block(inputs, width, int(taps), stride, attends))
            inputs = 4 * width
        if stage == 1:
            layers["pool2"] = nn.MaxPool3d((2, 1, 1))
    layers.update(mean=nn.AdaptiveAvgPool3d(1), flatten=nn.Flatten())
    model = nn.Sequential(layers).eval().requires_grad_(False)
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv3d):
            nn.init.kaiming_normal_(
                layer.weight, nonlinearity="linear" if ".nl" in name else "relu"
            )
        elif isinstance(layer, nn.BatchNorm3d):
            # Small residual branches keep activations in the range that trained weights give.
            layer.weight.uniform_(0.7, 1.3).mul_(0.3 if name.endswith(("bn3", "nl.bn")) else 0.9)
            layer.running_var.uniform_(0.5, 1.5)
            layer.running_mean.uniform_(-0.2, 0.2)
            layer.bias.uniform_(-0.2, 0.2)
    return model


def tuned(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    """A copy with batch norm folded and channels last."""
    model = copy.deepcopy(model)
    pairs = [("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1"), ("out", "bn")]
    for module in list(model.modules()):
        for conv, norm in pairs:
            if isinstance(getattr(module, norm, None), nn.BatchNorm3d):
                setattr(
                    module, conv, fuse_conv_bn_eval(getattr(module, conv), getattr(module, norm))
                )
                setattr(module, norm, nn.Identity())
    return model.to(dtype=dtype, memory_format=torch.channels_last_3d)


def ten_crops(clips: Tensor) -> Tensor:
    """uint8 [n, 16, 256, 340, 3] to normalised [n·10, 3, 16, 224, 224], channels last in memory."""
    corners = [(0, 0), (0, 116), (32, 0), (32, 116), (16, 58)]
    views = (clips, clips.flip(3))
    crops = [view[:, :, y : y + 224, x : x + 224] for view in views for y, x in corners]
    return ((torch.stack(crops, 1).flatten(0, 1) - 114.75) / 57.375).permute(0, 4, 1, 2, 3)
