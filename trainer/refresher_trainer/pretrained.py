"""Other people's networks, as PyTorch modules: ResNet-18, MobileNetV3, VGG-19 and SFace."""

from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from refresher.errors import RefresherError
from refresher.model_loader import Models
from refresher.vision.alignment import ARCFACE, CropGeometry
from refresher.vision.model_cards import ModelCard
from refresher_trainer import augment

RESNET = "timm/resnet18.a1_in1k"
MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"
VGG = "timm/vgg19.tv_in1k"


def _weights(repository: str) -> dict[str, Tensor]:
    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # The hub client passes on whatever its HTTP library raises.
        raise RefresherError(f"could not download {repository} from the hub: {error}") from error


def _imagenet_scale(images: Tensor) -> Tensor:
    mean, spread = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[
        ..., None, None
    ]
    return torch.div((images + 1) / 2 - mean, spread)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet(nn.Module):
    """ResNet-18 as far as the first block of its third layer. Returns each layer's features."""

    WIDTHS = (64, 128, 256)

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256))
        published = _weights(RESNET)
        self.load_state_dict({name: published[name] for name in self.state_dict()})

    def frozen(self) -> ResNet:
        """Fold the batch norms away, which makes it faster and keeps `train()` from moving it."""
        for module in list(self.eval().modules()):
            for conv, norm in (("conv1", "bn1"), ("conv2", "bn2"), ("0", "1")):
                if isinstance(getattr(module, norm, None), nn.BatchNorm2d):
                    fused = fuse_conv_bn_eval(getattr(module, conv), getattr(module, norm))
                    setattr(module, conv, fused)
                    setattr(module, norm, nn.Identity())
        return self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(_imagenet_scale(images)))), 3, 2, 1)
        return [x := layer(x) for layer in (self.layer1, self.layer2, self.layer3)]


class _Bottleneck(nn.Module):
    """MobileNetV3's block, shaped by its published weights. The first one has no expansion."""

    def __init__(self, published: dict[str, Tensor], stride: int, activation: nn.Module) -> None:
        super().__init__()
        convolutions = [n for n in ("conv_pw", "conv_dw", "conv_pwl") if f"{n}.weight" in published]
        names = convolutions if len(convolutions) == 3 else convolutions[::-1]
        *expand, mix, self.project = (
            _normalised(published, name, f"bn{i}", stride if name == "conv_dw" else 1)
            for i, name in enumerate(names, 1)
        )
        self.mix = nn.Sequential(*(x for layer in (*expand, mix) for x in (layer, activation)))
        self.gate = None
        if "se.conv_reduce.weight" in published:
            narrow, widen = (_loaded(published, f"se.conv_{n}") for n in ("reduce", "expand"))
            self.gate = nn.Sequential(narrow, nn.ReLU(), widen, nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        y = self.mix(x)
        y = self.project(y * self.gate(y.mean((2, 3), keepdim=True)) if self.gate else y)
        return torch.as_tensor(x + y if x.shape[1:] == y.shape[1:] else y)


def _within(published: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    start = f"{name}."
    return {key.removeprefix(start): x for key, x in published.items() if key.startswith(start)}


def _loaded(published: dict[str, Tensor], name: str, stride: int = 1) -> nn.Conv2d:
    state = _within(published, name)
    outputs, each, kernel, _ = state["weight"].shape
    groups = outputs if each == 1 else 1
    conv = nn.Conv2d(
        each * groups, outputs, kernel, stride, kernel // 2, 1, groups, "bias" in state
    )
    conv.load_state_dict(state)
    return conv


def _normalised(published: dict[str, Tensor], conv: str, norm: str, stride: int) -> nn.Module:
    layer = _loaded(published, conv, stride)
    after = nn.BatchNorm2d(layer.out_channels)
    after.load_state_dict(_within(published, norm))
    return nn.Sequential(layer, after)


class MobileNet(nn.Module):
    """MobileNetV3-Small. Returns features at 1/2, 1/4, 1/8, 1/16 and 1/32 of the image's size."""

    WIDTHS = (16, 16, 24, 48, 96)
    STAGES = (("0.0",), ("1.0", "1.1"), ("2.0", "2.1", "2.2", "3.0", "3.1"), ("4.0", "4.1"))

    def __init__(self) -> None:
        super().__init__()
        published = _weights(MOBILENET)
        stem = nn.Sequential(_normalised(published, "conv_stem", "bn1", 2), nn.Hardswish())
        self.stages = nn.ModuleList([stem])
        for depth, names in enumerate(self.STAGES):
            activation = nn.ReLU() if depth < 2 else nn.Hardswish()
            blocks = (
                _Bottleneck(_within(published, f"blocks.{name}"), 1 if i else 2, activation)
                for i, name in enumerate(names)
            )
            self.stages.append(nn.Sequential(*blocks))

    def forward(self, images: Tensor) -> list[Tensor]:
        x = _imagenet_scale(images)
        return [x := stage(x) for stage in self.stages]


class Vgg(nn.Module):
    """VGG-19's features at relu1_1 to relu5_1."""

    CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28)
    FIRST_OF_STAGE = (0, 5, 10, 19, 28)

    def __init__(self) -> None:
        super().__init__()
        published = _weights(VGG)
        self.weights = nn.ParameterList(
            published[f"features.{i}.weight"] for i in self.CONVOLUTIONS
        )
        self.biases = nn.ParameterList(published[f"features.{i}.bias"] for i in self.CONVOLUTIONS)
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for i, weight, bias in zip(self.CONVOLUTIONS, self.weights, self.biases, strict=True):
            x = F.max_pool2d(x, 2) if i in self.FIRST_OF_STAGE[1:] else x
            x = F.relu(F.conv2d(x, weight, bias, padding=1))
            if i in self.FIRST_OF_STAGE:
                features.append(x)
        return features


class OnnxNetwork(nn.Module):
    """Runs a prepared ONNX graph in PyTorch, so that gradients reach the image.

    It takes crops framed as `given`, and frames them again as the graph wants.
    """

    def __init__(self, graph_file: Path, wanted: CropGeometry, given: CropGeometry) -> None:
        super().__init__()
        zoom, shift = augment.reframing(wanted, given)
        self._grid = augment.square_grid(wanted.size) * zoom + shift
        graph = onnx.load(graph_file).graph
        self._nodes, self._input = list(graph.node), graph.input[0].name
        self._names = [tensor.name for tensor in graph.initializer]
        self.weights = nn.ParameterList(
            nn.Parameter(torch.tensor(numpy_helper.to_array(tensor)), requires_grad=False)
            for tensor in graph.initializer
        )

    def forward(self, images: Tensor) -> Tensor:
        values = dict(zip(self._names, self.weights, strict=True))
        grid = self._grid.expand(len(images), -1, -1)
        crops = augment.sample((images + 1) * 127.5, grid, "zeros")
        values[self._input] = crops.contiguous(memory_format=torch.channels_last)
        for node in self._nodes:
            values[node.output[0]] = x = self._apply_node(node, *(values[n] for n in node.input))
        return x.float()

    @staticmethod
    def _apply_node(node: onnx.NodeProto, x: Tensor, *w: Tensor) -> Tensor:
        given = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        match node.op_type:
            case "Sub":
                return x - w[0]
            case "Mul":
                return x * w[0]
            case "Add":
                return x + w[0]
            case "Div":
                return x / w[0]
            case "Relu":
                return F.relu(x)
            case "MaxPool":
                return F.max_pool2d(x, given["kernel_shape"], given["strides"], given["pads"][:2])
            case "ReduceMean":
                return x.mean(w[0].tolist(), keepdim=bool(given["keepdims"]))
            case "Conv":
                return F.conv2d(
                    x, w[0], w[1], given["strides"], given["pads"][:2], 1, given["group"]
                )
            case "PRelu":  # F.prelu's backward pass is five times slower on a CPU.
                return torch.lerp(F.relu(x), x, w[0].to(x.dtype))
            case "BatchNormalization":
                return F.batch_norm(x.float(), w[2], w[3], w[0], w[1], eps=given["epsilon"])
            case "Flatten":
                return x.flatten(1)
            case "Gemm":
                return F.linear(x, *w)
        raise NotImplementedError(node.op_type)


def sface(models: Models, frame: CropGeometry) -> OnnxNetwork:
    if not models.pack.is_sface:
        raise RefresherError("this model is trained against SFace; use the opencv pack")
    return OnnxNetwork(models.compiler.prepare(models.pack.recogniser_file), ARCFACE, frame)


def age_features(models: Models) -> ResNet:
    """The layers of the product's own age estimator, which is a `ResNet` trained further."""
    graph = onnx.load(models.compiler.prepare(ModelCard.load("age").graph("estimator"))).graph
    values = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
    trained = [[values[name] for name in n.input[1:]] for n in graph.node if n.op_type == "Conv"]
    network = ResNet().frozen()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):  # The graph lists a block's two branches in either order.
            at = [weight.shape for weight, _ in trained].index(layer.weight.shape)
            layer.load_state_dict(dict(zip(("weight", "bias"), trained.pop(at), strict=True)))
    return network


def age_estimator(models: Models, frame: CropGeometry) -> OnnxNetwork:
    """The product's own. The judges' estimator must never take part in training."""
    card = ModelCard.load("age")
    return OnnxNetwork(models.compiler.prepare(card.graph("estimator")), card.frame, frame)
