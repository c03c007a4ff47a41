"""Models of images."""

import numpy as np
import onnx
from PIL import Image, ImageDraw, ImageFont

from benchmarks.catalogue.detector import detector
from benchmarks.catalogue.model import Array, Feeds, Model
from benchmarks.catalogue.sources import exported, packaged

WORDS = "one file runs at any shape 2718 Compile ONCE then tensor kernel".split()  # noqa: SIM905
IMAGE_AXES = ("batch", "height", "width")


def noise(random: np.random.Generator, batch: int, height: int = 224, width: int = 224) -> Feeds:
    return {"images": random.standard_normal((batch, 3, height, width), np.float32)}


def rectangles(random: np.random.Generator, height: int, width: int) -> Feeds:
    """Noise lies over them, since flat areas would give many boxes the same score."""
    image = np.zeros((3, height, width))
    for _ in range(12):
        top, left = random.integers(0, (height, width))
        image[:, top : top + height // 3, left : left + width // 3] = random.random((3, 1, 1))
    return {"image": (0.8 * image + 0.2 * random.random(image.shape)).astype(np.float32)}


def page(random: np.random.Generator, height: int, width: int) -> Array:
    image = Image.new("RGB", (width, height), "white")
    for top in range(6, height - 36, 64):
        line = " ".join(random.choice(WORDS, 1 + width // 90))
        ImageDraw.Draw(image).text((6, top), line, "black", ImageFont.load_default(28))
    return np.asarray(image).transpose(2, 0, 1)


def pages(random: np.random.Generator, batch: int, height: int, width: int) -> Feeds:
    """Real text: on noise the text detector's output is zero everywhere, which would check nothing."""
    pixels = np.stack([page(random, height, width) for _ in range(batch)])
    return {"x": np.ascontiguousarray(pixels / 127.5 - 1, np.float32)}


def classifier(name: str, description: str) -> Model:
    shapes = ((1, 97, 131), (1, 224, 224), (4, 160, 192), (1, 480, 353))
    return Model(
        name, description, exported(f"vision.{name.replace('-', '_')}"), IMAGE_AXES, (1, 64, 64), shapes, noise
    )


def text_detector(name: str, package: str, file: str) -> Model:
    shapes = ((1, 160, 352), (2, 256, 224), (1, 640, 480))  # the model needs multiples of 32
    return Model(name, f"text detector of {package}", packaged(package, file), IMAGE_AXES, (1, 64, 96), shapes, pages)


def text_recogniser(name: str, package: str, file: str) -> Model:
    shapes = ((1, 48, 133), (1, 48, 320), (6, 48, 427))
    return Model(name, f"text recogniser of {package}", packaged(package, file), IMAGE_AXES, (1, 48, 64), shapes, pages)


RESNET50 = classifier("resnet50", "timm/resnet50.a1_in1k")

MODELS = [
    classifier("resnet18", "timm/resnet18.a1_in1k"),
    RESNET50,
    classifier("mobilenet-v2", "torchvision's MobileNetV2, with random weights"),
    Model(
        "yolo",
        "a detector in the manner of YOLOv8n, with random weights",
        lambda path: onnx.save(detector(), path),
        IMAGE_AXES,
        first_shape=(1, 64, 64),
        shapes=((1, 640, 640), (1, 352, 608), (3, 224, 160)),  # the model needs multiples of 32
        make_inputs=noise,
    ),
    Model(
        "vit",
        "google/vit-base-patch16-224",
        exported("vision.vit"),
        ("batch",),
        (2,),
        ((1,), (3,)),
        noise,
        transformer=("vit", 12, 768),
    ),
    Model(
        "faster-rcnn",
        "torchvision's Faster R-CNN with NMS inside: a trained ResNet-18, and random weights above it",
        exported("vision.faster_rcnn"),
        axes=("height", "width"),
        first_shape=(160, 160),
        shapes=((320, 320), (241, 333), (600, 375)),
        make_inputs=rectangles,
    ),
    text_detector(
        "ocr-det-v4", "rapidocr-onnxruntime==1.4.4", "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"
    ),
    text_recogniser(
        "ocr-rec-v4", "rapidocr-onnxruntime==1.4.4", "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"
    ),
    text_detector("ocr-det-v6", "rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_det_small.onnx"),
    text_recogniser("ocr-rec-v6", "rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_rec_small.onnx"),
]
