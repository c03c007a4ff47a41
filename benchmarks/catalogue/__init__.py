"""The real models that VMX is checked and measured on: where each comes from, its shapes and its inputs."""

from benchmarks.catalogue import operators, speech, text, vision

MODELS = {model.name: model for model in (*text.ENCODERS, *vision.MODELS, *speech.MODELS, text.GPT2, *operators.MODELS)}
