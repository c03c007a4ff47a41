import sys
from pathlib import Path

import numpy as np
import soundfile
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM, ORTModelForSpeechSeq2Seq
from transformers import AutoProcessor

results = []
for kind, name in [
    (ORTModelForCausalLM, "distilbert/distilgpt2"),
    (ORTModelForSeq2SeqLM, "google-t5/t5-small"),
    (ORTModelForSpeechSeq2Seq, "openai/whisper-tiny"),
]:
    folder = Path(sys.argv[2], name)
    if not (folder / "config.json").exists():
        kind.from_pretrained(
            name, export=True, **({} if kind is ORTModelForCausalLM else {"use_merged": True})
        ).save_pretrained(folder)
    model, processor = kind.from_pretrained(folder), AutoProcessor.from_pretrained(name)
    if kind is ORTModelForSpeechSeq2Seq:
        inputs = processor(soundfile.read(sys.argv[3])[0], sampling_rate=16000, return_tensors="pt")
    else:
        inputs = processor("translate English to German: The house is wonderful.", return_tensors="pt")
    results += [
        model.generate(**inputs, max_new_tokens=12, do_sample=False, num_beams=beams).numpy() for beams in (1, 2)
    ]
np.savez(sys.argv[1], *results)
