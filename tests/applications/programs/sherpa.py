"""Detects speech, and speaks with a Piper voice, through ONNX Runtime's C API."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import sherpa_onnx
import soundfile
from huggingface_hub import hf_hub_download
from piper.phonemize_espeak import EspeakPhonemizer

TEXT = "The weather is good."

settings = sherpa_onnx.VadModelConfig(sample_rate=16000)
settings.silero_vad.model = sys.argv[4]
detector = sherpa_onnx.VoiceActivityDetector(settings, buffer_size_in_seconds=30)
samples = np.pad(soundfile.read(sys.argv[3], dtype="float32")[0], 16000)
for start in range(0, len(samples), 512):
    detector.accept_waveform(samples[start : start + 512])
detector.flush()
segment = [detector.front.start, len(detector.front.samples)]

# sherpa-onnx wants a voice's settings in the model, and its phonemes in a list.
FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", FILE + ".json")).read_text())
voice, tokens = Path(sys.argv[2], "voice.onnx"), Path(sys.argv[2], "tokens.txt")
if not tokens.exists():
    model = onnx.load(hf_hub_download("rhasspy/piper-voices", FILE))
    facts = {
        "model_type": "vits",
        "comment": "piper",
        "language": "English",
        "voice": config["espeak"]["voice"],
        "has_espeak": "1",
    }
    onnx.helper.set_model_props(model, facts | {"n_speakers": "1", "sample_rate": str(config["audio"]["sample_rate"])})
    onnx.save(model, voice)
    tokens.write_text(
        "".join(f"{phoneme} {ids[0]}\n" for phoneme, ids in config["phoneme_id_map"].items() if len(phoneme) == 1)
    )
vits = sherpa_onnx.OfflineTtsVitsModelConfig(model=str(voice), tokens=str(tokens), noise_scale=0, noise_scale_w=0)
speaker = sherpa_onnx.OfflineTts(
    sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits=vits, num_threads=2))
)
sentence = sherpa_onnx.GenerationConfig()
sentence.phoneme_codepoints = [[ord(each) for each in EspeakPhonemizer().phonemize("en-us", TEXT)[0]]]
np.savez(sys.argv[1], segment, speaker.generate(TEXT, sentence).samples)
