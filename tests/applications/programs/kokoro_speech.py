import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from kokoro_onnx import Kokoro

voices = Path(sys.argv[1]).with_name("voices.npz")
np.savez(voices, plain=np.tile(np.random.default_rng(0).normal(0, 0.03, 256).astype(np.float32), (510, 1, 1)))
kokoro = Kokoro(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), str(voices))
samples, _ = kokoro.create("The weather is good, so we will go for a walk.", "plain", trim=False)
np.savez(sys.argv[1], samples)
