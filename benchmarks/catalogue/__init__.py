"""The real models that VMX is checked and measured on: where each comes from, its shapes and its inputs."""

from benchmarks.catalogue import decoders, operators, quantised, speech, text, vision

MODELS = {
    model.name: model
    for family in (text.ENCODERS, vision.MODELS, speech.MODELS, decoders.MODELS, quantised.MODELS, operators.MODELS)
    for model in family
}
