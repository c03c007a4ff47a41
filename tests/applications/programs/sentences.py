import sys

import numpy as np
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"})
np.savez(sys.argv[1], model.encode(["A short one.", "And one that is a good deal longer than the first."]))
