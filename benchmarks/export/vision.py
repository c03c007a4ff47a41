"""Image classifiers and a detector."""

from pathlib import Path

import onnx
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from benchmarks.export.onnx_export import Adapter, Input, export

BATCH = {0: "batch"}
IMAGES = {0: "batch", 2: "height", 3: "width"}


def save_classifier(model: torch.nn.Module, axes: dict[int, str], path: Path) -> None:
    onnx.save(export(model, {"images": Input(torch.zeros(2, 3, 224, 224), axes)}, {"logits": BATCH}), path)


def resnet(name: str) -> torch.nn.Module:
    """timm's checkpoints of these two use torchvision's names for the weights."""
    model = torchvision.models.get_model(name)
    model.load_state_dict(load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")))
    return model


def resnet18(path: Path) -> None:
    save_classifier(resnet("resnet18"), IMAGES, path)


def resnet50(path: Path) -> None:
    save_classifier(resnet("resnet50"), IMAGES, path)


def mobilenet_v2(path: Path) -> None:
    """Random weights, with batch norm statistics taken from one batch so that activations keep their size."""
    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v2()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.normal_(layer.bias, mean=1.0, std=0.3)
    with torch.no_grad():
        model(torch.randn(8, 3, 224, 224))
    save_classifier(model, IMAGES, path)


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )
    save_classifier(Adapter(model, lambda model, images: model(images).logits), BATCH, path)


def faster_rcnn(path: Path) -> None:
    """A trained ResNet-18 under a random pyramid and random heads."""
    torch.manual_seed(0)
    backbone = torchvision.models.detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    backbone.body.load_state_dict(resnet("resnet18").state_dict(), strict=False)
    # Few candidates with scores far apart keep rounding from changing which boxes are chosen, or their order.
    model = torchvision.models.detection.FasterRCNN(
        backbone,
        num_classes=5,
        min_size=320,
        max_size=640,
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_test=50,
        box_detections_per_img=20,
    )
    torch.nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=0.1)
    outputs = {name: {0: "detections"} for name in ("boxes", "labels", "scores")}

    def detect(model: torch.nn.Module, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = model([image])[0]
        return tuple(found[name] for name in outputs)

    image = Input(torch.rand(3, 320, 400), {1: "height", 2: "width"})
    onnx.save(export(Adapter(model, detect), {"image": image}, outputs), path)
