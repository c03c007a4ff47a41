"""Continues a text with a language model, choosing the likeliest token each time. From the project's root:

    build/bin/vm-compile "$(.venv/bin/python -m benchmarks.catalogue smollm2)" -o smollm2.vmx
    .venv/bin/python examples/generate.py smollm2.vmx HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is"

For GPT-2, the names are gpt2 and openai-community/gpt2. The loop is the one that onnxruntime needs.
"""

import argparse
from collections.abc import Iterator
from itertools import islice, takewhile

import numpy as np
from tokenizers import Tokenizer

import vmx


def greedy_tokens(session: vmx.InferenceSession, prompt: list[int]) -> Iterator[int]:
    caches = [each for each in session.get_inputs() if each.name.startswith("past_key_values")]
    past = [np.zeros((1, int(each.shape[1] or 0), 0, int(each.shape[3] or 0)), np.float32) for each in caches]
    new, length = prompt, 0
    while True:
        length += len(new)
        feeds = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(new), length)[None],
        }
        logits, *past = session.run(None, feeds | {each.name: array for each, array in zip(caches, past, strict=True)})
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="the compiled model, or its .onnx file")
    parser.add_argument("tokenizer", help="its name on Hugging Face")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_pretrained(arguments.tokenizer).compile()
    prompt = list(tokenizer.encode(arguments.prompt).ids)
    if not prompt:
        raise SystemExit("The prompt is empty.")
    tokens = islice(greedy_tokens(vmx.InferenceSession(arguments.model), prompt), arguments.tokens)
    text = list(takewhile(lambda token: tokenizer.decode([token]), tokens))  # a special token, which ends it, is empty
    print(tokenizer.decode(prompt + text))


if __name__ == "__main__":
    main()
