import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR

page = Image.new("RGB", (640, 200), "white")
ImageDraw.Draw(page).multiline_text(
    (20, 20), "Shapes change\nfrom call to call", "black", ImageFont.load_default(48), spacing=30
)
boxes, texts, scores = zip(*RapidOCR()(np.array(page))[0], strict=True)
np.savez(sys.argv[1], boxes, texts, scores)
