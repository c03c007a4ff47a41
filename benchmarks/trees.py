"""Forests and boosted trees of 500 trees each, beside ONNX Runtime. Usage: python -m benchmarks.trees [THREADS]"""

import os
import sys
from collections.abc import Iterator

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.catalogue.model import Array
from benchmarks.duel import Duel

TREES, FEATURES, CLASSES = 500, 32, 5
TYPES = [("X", FloatTensorType([None, FEATURES]))]


def models(x: Array, classes: Array) -> Iterator[tuple[str, bytes]]:
    numbers = x[:, 0] * x[:, 1] + np.sin(x[:, 2:8]).sum(1)
    forest = RandomForestClassifier(TREES, random_state=0, n_jobs=-1).fit(x, classes)
    yield "random forest, 5 classes", skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False}).SerializeToString()
    forest = RandomForestRegressor(TREES, max_depth=10, max_features=0.3, random_state=0, n_jobs=-1).fit(x, numbers)
    yield "random forest of depth 10, regression", skl2onnx.to_onnx(forest, x[:1]).SerializeToString()
    boosted = lightgbm.LGBMRegressor(n_estimators=TREES, verbose=-1).fit(x, numbers)
    yield "LightGBM, regression", onnxmltools.convert_lightgbm(boosted, initial_types=TYPES).SerializeToString()
    for name, target, rounds in [("2 classes", classes % 2, TREES), ("5 classes", classes, TREES // CLASSES)]:
        model = xgboost.XGBClassifier(n_estimators=rounds).fit(x, target)
        yield f"XGBoost, {name}", onnxmltools.convert_xgboost(model, initial_types=TYPES).SerializeToString()


def main() -> None:
    os.environ["VMX_CACHE_BYTES"] = "0"
    x, classes = make_classification(3256, FEATURES, n_informative=12, n_classes=CLASSES, random_state=0)
    x = x.astype(np.float32)
    print("| model | compile s | 1 row | 256 rows | error |\n|---|--:|--:|--:|--:|")
    for name, model in models(x[256:], classes[256:]):
        duel = Duel(model, int(sys.argv[1]) if sys.argv[1:] else 1)
        one, many = (duel.race({"X": x[:rows]}, 1) for rows in (1, 256))
        print(f"| {name} | {duel.load_seconds:.2f} | {one.ratio:.1f}x | {many.ratio:.1f}x | {many.error:.0e} |")


if __name__ == "__main__":
    main()
