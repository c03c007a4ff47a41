"""Real models. The tests fetch none, so each needs `python -m benchmarks.catalogue NAME` to have run before."""

import subprocess
import sys

import pytest

from benchmarks.catalogue import MODELS
from benchmarks.compare.reference import TOLERANCE, relative_error
from support import ROOT, compile_model, run_onnxruntime


def cached(name):
    if not MODELS[name].cache_path.exists():
        pytest.skip(f"{name} is not in the model cache")
    return MODELS[name].cache_path


def test_minilm_matches_onnxruntime_and_has_six_attentions():
    model = compile_model(cached("minilm"))
    all_feeds = [MODELS["minilm"].inputs(shape) for shape in [(1, 8), (3, 77)]]
    for feeds, want in zip(all_feeds, run_onnxruntime(model.source, *all_feeds), strict=True):
        assert relative_error(model.run(feeds), want) <= TOLERANCE
    assert model.composites.count("attention") == 6


def test_the_example_answers_questions():
    model = compile_model(cached("distilbert-squad"))
    passage = "The Analytical Engine was designed by Charles Babbage in 1837. Ada Lovelace wrote a program for it."
    for question, answer in [("Who designed the engine?", "Charles Babbage"), ("When was it designed?", "1837")]:
        command = [sys.executable, ROOT / "examples/question_answering.py", model.path, question, passage]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == f"{answer}\n"
