"""Single operators whose time a whole model would hide."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from benchmarks.catalogue.model import Feeds, Model

SUPPRESSION = """
<ir_version: 8, opset_import: ["" : 18]>
nms (float[batch, n, 4] boxes, float[batch, classes, n] scores, int64[1] limit, float[1] overlap, float[1] score)
    => (int64[kept, 3] selected) {
    selected = NonMaxSuppression(boxes, scores, limit, overlap, score)
}
"""


def write_suppression(path: Path) -> None:
    onnx.save(onnx.parser.parse_model(SUPPRESSION), path)


def detections(random: np.random.Generator, batch: int, boxes: int, limit: int, percent: int) -> Feeds:
    """Boxes crowd around objects in an image of 640 x 640, as a detector's do. `percent` of them pass the threshold."""
    objects = np.concatenate([random.uniform(0, 640, (batch, 60, 2)), random.uniform(10, 100, (batch, 60, 2))], -1)
    chosen = objects[:, random.integers(0, 60, boxes)]
    centres = chosen[..., :2] + chosen[..., 2:] * random.normal(0, 0.3, (batch, boxes, 2))
    halves = chosen[..., 2:] * random.lognormal(0, 0.3, (batch, boxes, 2))
    return {
        "boxes": np.concatenate([centres - halves, centres + halves], -1).astype(np.float32),
        "scores": random.random((batch, 1, boxes), np.float32),
        "limit": np.array([limit]),
        "overlap": np.array([0.45], np.float32),
        "score": np.array([1 - percent / 100], np.float32),
    }


MODELS = [
    Model(
        "nms",
        "NonMaxSuppression alone, over as many boxes as YOLOv5 proposes",
        write_suppression,
        axes=("batch", "boxes", "limit", "percent"),
        first_shape=(1, 100, 10, 50),
        shapes=((8, 25200, 100, 1), (8, 25200, 100, 100), (8, 25200, 25200, 1), (8, 25200, 25200, 100)),
        make_inputs=detections,
    ),
]
