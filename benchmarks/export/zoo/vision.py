"""Classifiers, segmentation, detection and video, as torchvision and transformers define them."""

from typing import Any

import torch
import torchvision.models as tv
import transformers
from torchvision.models import detection, segmentation

from benchmarks.export.onnx_export import Input
from benchmarks.export.zoo.architecture import Architecture, Zoo, image


def classifier(model: torch.nn.Module, is_fixed: bool = False) -> Architecture:
    return Architecture(model, image(224, 224, is_fixed=is_fixed))


def resnet(block: Any = tv.resnet.Bottleneck, **options: Any) -> tv.ResNet:
    return tv.ResNet(block, [1, 1, 1, 1], **options)


def from_config(kind: str, side: int, head: str = "Model", is_fixed: bool = True, **config: Any) -> Architecture:
    model = getattr(transformers, kind + head)(getattr(transformers, kind + "Config")(**config))
    return Architecture(model, image(side, side, is_fixed=is_fixed), lambda model, x: model(pixel_values=x)[0])


def deeplab() -> Architecture:
    backbone = list(resnet(replace_stride_with_dilation=[False, True, True]).children())[:-3]
    return Architecture(torch.nn.Sequential(*backbone, segmentation.deeplabv3.DeepLabHead(1024, 21)), image(256, 256))


def dense_detector(model: torch.nn.Module, side: int) -> Architecture:
    def call(model: Any, x: torch.Tensor) -> torch.Tensor:
        predictions = model.head(list(model.backbone(x).values()))
        return torch.cat([predictions["bbox_regression"], predictions["cls_logits"].sigmoid()], 2)

    return Architecture(model, image(side, side), call)


def pyramid() -> torch.nn.Module:
    return detection.backbone_utils._resnet_fpn_extractor(resnet(tv.resnet.BasicBlock), 5, [2, 3, 4])


def video(maker: Any, stem: Any) -> Architecture:
    model = tv.video.resnet.VideoResNet(tv.video.resnet.BasicBlock, [maker] * 4, [1] * 4, stem)
    return Architecture(model, {"clip": Input(torch.randn(1, 3, 8, 56, 56), {2: "frames"})})


def swin() -> Architecture:
    return classifier(tv.SwinTransformer([4, 4], 96, [2, 2], [3, 6], [7, 7]), is_fixed=True)


def convnext() -> Architecture:
    stages = [(96, 192, 1), (192, 384, 1), (384, None, 2)]
    return classifier(tv.ConvNeXt([tv.convnext.CNBlockConfig(*stage) for stage in stages], layer_scale=0.5))


ZOO: Zoo = {
    "resnext": lambda: classifier(resnet(groups=32, width_per_group=4)),
    "resnet-group-norm": lambda: classifier(resnet(norm_layer=lambda channels: torch.nn.GroupNorm(32, channels))),
    "regnet": lambda: classifier(tv.regnet_y_400mf()),
    "densenet": lambda: classifier(tv.DenseNet(block_config=(3, 4, 4, 2))),
    "efficientnet": lambda: classifier(tv.efficientnet_b0()),
    "mobilenet-v3": lambda: classifier(tv.mobilenet_v3_small()),
    "shufflenet": lambda: classifier(tv.shufflenet_v2_x1_0()),
    "squeezenet": lambda: classifier(tv.squeezenet1_1()),
    "googlenet": lambda: classifier(tv.GoogLeNet(aux_logits=False, init_weights=False)),
    "convnext": convnext,
    "swin": swin,
    "mobilevit": lambda: from_config("MobileViT", 256),
    "poolformer": lambda: from_config("PoolFormer", 224, depths=[1, 1, 2, 1], layer_scale_init_value=0.5),
    "segformer": lambda: from_config("Segformer", 256, "ForSemanticSegmentation", False, depths=[1, 1, 1, 1]),
    "deeplab": deeplab,
    "lraspp": lambda: Architecture(
        segmentation.lraspp_mobilenet_v3_large(weights_backbone=None), image(320, 320), lambda model, x: model(x)["out"]
    ),
    "ssdlite": lambda: dense_detector(detection.ssdlite320_mobilenet_v3_large(weights_backbone=None), 320),
    "fcos": lambda: dense_detector(
        detection.FCOS(pyramid(), 20, detection.anchor_utils.AnchorGenerator(((8,),) * 4, ((1.0,),) * 4)), 192
    ),
    "r3d": lambda: video(tv.video.resnet.Conv3DSimple, tv.video.resnet.BasicStem),
    "r2plus1d": lambda: video(tv.video.resnet.Conv2Plus1D, tv.video.resnet.R2Plus1dStem),
}
