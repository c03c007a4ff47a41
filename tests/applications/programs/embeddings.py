import sys

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(
    NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), dim=384, model_file="onnx/model.onnx"
)
model = TextEmbedding(NAME, cache_dir=f"{sys.argv[2]}/fastembed")
np.savez(sys.argv[1], *model.embed(["A short one.", "And one that is a good deal longer than the first."]))
