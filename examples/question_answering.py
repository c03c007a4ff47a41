"""Answers a question from a passage with DistilBERT. From the project's root:

    model=$(.venv/bin/python -m benchmarks.catalogue distilbert-squad)
    build/bin/vm-compile "$model" -o distilbert.vmx
    .venv/bin/python examples/question_answering.py distilbert.vmx "Who designed the engine?" \\
        "The Analytical Engine was designed by Charles Babbage in 1837. Ada Lovelace wrote a program for it."
"""

import argparse

import numpy as np
from tokenizers import Tokenizer

import vmx

LONGEST_INPUT, LONGEST_ANSWER = 512, 30


def answer(session: vmx.InferenceSession, question: str, passage: str) -> str:
    tokenizer = Tokenizer.from_pretrained("distilbert/distilbert-base-cased-distilled-squad").compile()
    ids = np.array(tokenizer.encode((question, passage)).ids, np.int64)  # [CLS] question [SEP] passage [SEP]
    if len(ids) > LONGEST_INPUT:
        raise SystemExit(f"The question and the passage make {len(ids)} tokens; the model takes {LONGEST_INPUT}.")

    feeds = {"input_ids": ids[None], "attention_mask": np.ones_like(ids)[None]}
    starts, ends = session.run(["start_logits", "end_logits"], feeds)

    inside = range(len(tokenizer.encode(question).ids), len(ids) - 1)
    spans = [(first, last) for first in inside for last in inside if 0 <= last - first < LONGEST_ANSWER]
    if not spans:
        raise SystemExit("The passage is empty.")
    first, last = max(spans, key=lambda span: starts[0, span[0]] + ends[0, span[1]])
    return tokenizer.decode(ids[first : last + 1].tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="the compiled model, or its .onnx file")
    parser.add_argument("question")
    parser.add_argument("passage")
    arguments = parser.parse_args()
    print(answer(vmx.InferenceSession(arguments.model), arguments.question, arguments.passage))


if __name__ == "__main__":
    main()
