"""Real models. They are fetched or exported into the benchmarks' cache when they are first needed."""

import shutil
import subprocess
import sys
from functools import partial
from itertools import islice

import onnxruntime
import pytest

import vmx
from benchmarks.catalogue import MODELS
from benchmarks.compare.reference import relative_error
from benchmarks.compare.results import TOLERANCE
from examples import generate, transcribe
from support import ROOT, compile_model, run_onnxruntime, run_tool

pytestmark = pytest.mark.full


def test_minilm_matches_onnxruntime_and_has_six_attentions():
    model = compile_model(MODELS["minilm"].path())
    all_feeds = [MODELS["minilm"].inputs(shape) for shape in [(1, 8), (3, 77)]]
    for feeds, want in zip(all_feeds, run_onnxruntime(model.source, *all_feeds), strict=True):
        assert relative_error(model.run(feeds), want) <= TOLERANCE
    assert model.composites.count("attention") == 6


def test_the_example_answers_questions():
    model = compile_model(MODELS["distilbert-squad"].path())
    passage = "The Analytical Engine was designed by Charles Babbage in 1837. Ada Lovelace wrote a program for it."
    for question, answer in [("Who designed the engine?", "Charles Babbage"), ("When was it designed?", "1837")]:
        assert output_of("question_answering.py", model.path, question, passage) == f"{answer}\n"


def output_of(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "tokenizer"), [("gpt2", "openai-community/gpt2"), ("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct")]
)
def test_the_example_generates_the_tokens_of_onnxruntime(name, tokenizer):
    model = compile_model(MODELS[name].path())
    sessions = vmx.InferenceSession(model.path), onnxruntime.InferenceSession(model.source)
    ours, theirs = (list(islice(generate.greedy_tokens(each, [464, 3139, 286, 4881]), 100)) for each in sessions)
    assert ours == theirs
    assert "four" in output_of("generate.py", model.path, tokenizer, "Let us count: one, two, three,")


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng makes the speech")
def test_the_example_transcribes_as_onnxruntime_does(tmp_path):
    sources = {"encoder": MODELS["whisper-encoder"].path(), "decoder": MODELS["whisper-merged"].path()}
    model, speech = tmp_path / "whisper.vmx", tmp_path / "speech.wav"
    run_tool("vm-compile", *(f"{name}={path}" for name, path in sources.items()), "-o", model, "--target", "native")
    subprocess.run(
        ["espeak-ng", "-s", "140", "-w", speech, "The weather is very good today, so we will go for a walk."],
        check=True,
    )
    features = transcribe.spectrogram(transcribe.read_samples(str(speech)))
    ours = [vmx.load(model, function=name).run for name in sources]
    theirs = [partial(onnxruntime.InferenceSession(path).run, None) for path in sources.values()]
    assert transcribe.greedy_tokens(*ours, features) == transcribe.greedy_tokens(*theirs, features)
    assert "today, so we will go" in output_of("transcribe.py", model, speech)
