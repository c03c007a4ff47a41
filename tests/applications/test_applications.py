"""Published applications, unchanged, on onnxruntime and on VMX in its place. Each program saves its results."""

import json
import os
import signal
import subprocess
import time
import urllib.request
import wave
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import vmx
from benchmarks.catalogue import MODELS
from support import ROOT, call
from tests.applications import environment

pytestmark = pytest.mark.full

PROGRAMS = Path(__file__).with_name("programs")
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "build/python"), "RAY_USAGE_STATS_ENABLED": "0"}
ENVIRONMENT.pop("VMX_CUDA_DRIVER", None)  # some applications would choose the stand-in


@pytest.fixture
def speech(tmp_path):
    """A file of 16 kHz."""
    path = tmp_path / "speech.wav"
    call("espeak-ng", "-s", "140", "-w", path, "The weather is very good today, so we will go for a walk.")
    with wave.open(str(path)) as file:
        rate, samples = file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), np.int16)
    with wave.open(str(path), "w") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(
            np.interp(np.arange(0, len(samples), rate / 16000), np.arange(len(samples)), samples).astype(np.int16)
        )
    return path


def results_of(program, speech, flags=("-m", "vmx"), **variables):
    """Pairs of VMX's and onnxruntime's."""
    folder = speech.parent
    arguments = environment.FOLDER, speech, MODELS["silero-vad"].path()
    call(environment.python(), PROGRAMS / program, folder / "theirs.npz", *arguments, env=ENVIRONMENT)
    variables |= {"VMX_CACHE_BYTES": "8G", "VMX_CACHE_DIR": str(folder / "cache")}
    call(environment.python(), *flags, PROGRAMS / program, folder / "ours.npz", *arguments, env=ENVIRONMENT | variables)
    assert list((folder / "cache").iterdir()), "VMX has compiled nothing"
    return list(zip(np.load(folder / "ours.npz").values(), np.load(folder / "theirs.npz").values(), strict=True))


def assert_agree(pairs):
    for ours, theirs in pairs:
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max(), strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", ["sentences", "generation", "embeddings", "file_types", "piper_speech", "reading"])
def test_a_python_application_agrees(name, speech):
    assert_agree(results_of(f"{name}.py", speech))


def test_sherpa_onnx_agrees_through_the_c_api(speech):
    assert_agree(results_of("sherpa.py", speech, (), LD_PRELOAD=str(ROOT / "build/lib/ort/libonnxruntime.so")))


def test_kokoro_speaks_as_long_and_as_loud(speech):
    """Its waveform follows the signs of rounding errors, and differs as much between onnxruntime's own settings."""
    ((ours, theirs),) = results_of("kokoro_speech.py", speech)
    assert ours.shape == theirs.shape
    assert ours.std() == pytest.approx(theirs.std(), rel=0.3)


@pytest.fixture
def encoder(tmp_path):
    model = vmx.compile(MODELS["minilm"].path(), tmp_path / "encoder.vmx")
    return model, hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")


def test_the_ray_examples_give_the_same_vectors(encoder, tmp_path):
    examples, text = ROOT / "examples/ray", "Shapes change from call to call."
    variables = ENVIRONMENT | {"PYTHONPATH": f"{ENVIRONMENT['PYTHONPATH']}:{environment.NEW_TOKENIZERS}"}
    (tmp_path / "texts.txt").write_text(f"{text}\n")
    call(
        environment.python(),
        examples / "batch_embedding.py",
        *encoder,
        tmp_path / "texts.txt",
        tmp_path / "out",
        env=variables,
    )
    script = "import sys, pyarrow.parquet as p; print(p.read_table(sys.argv[1])['embedding'].to_pylist()[0])"
    batched = json.loads(call(environment.python(), "-c", script, tmp_path / "out"))

    with subprocess.Popen([environment.python(), examples / "serving.py", *encoder], env=variables) as server:
        try:
            served = ask("http://127.0.0.1:8000/", {"text": text}, server)["embedding"]
        finally:
            server.send_signal(signal.SIGINT)  # at which it shuts its cluster down
    np.testing.assert_allclose(served, batched, atol=1e-5)
    assert np.linalg.norm(served) == pytest.approx(1, 1e-4)


def ask(address, question, server):
    """Waits until the server answers."""
    for _ in range(180):
        assert server.poll() is None
        try:
            with urllib.request.urlopen(address, json.dumps(question).encode(), timeout=60) as answer:
                return json.load(answer)
        except OSError:
            time.sleep(1)
    raise AssertionError("the server did not start")
