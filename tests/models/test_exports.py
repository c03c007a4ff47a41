"""Tiny encoders from both of PyTorch's exporters. export.py writes them."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import assert_same, compile_model, integers, run_onnxruntime

EXPORTS = sorted((Path(__file__).parent / "exports").glob("*.onnx"))
VOCABULARY = 64

each_export = pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
compiled = functools.cache(compile_model)


def batch_of(path, mask):
    mask = np.asarray(mask, np.int64)
    feeds = {
        "input_ids": integers(0, VOCABULARY, *mask.shape),
        "attention_mask": mask,
        "token_type_ids": integers(0, 2, *mask.shape, seed=1),
    }
    return {each.name: feeds[each.name] for each in onnx.load(path).graph.input}


def padded(*lengths):
    return np.arange(max(lengths)) < np.array(lengths)[:, None]


def assert_matches(model, path, masks):
    all_feeds = [batch_of(path, mask) for mask in masks]
    for feeds, want in zip(all_feeds, run_onnxruntime(path, *all_feeds), strict=True):
        assert_same(model.run(feeds), want, context=f"at {feeds['input_ids'].shape}")


@each_export
def test_matches_onnxruntime_on_padded_batches(path):
    assert_matches(compiled(path), path, [padded(1), padded(8), padded(33, 1, 17), padded(77, 64, 40, 65, 3)])


@each_export
def test_a_mask_need_not_be_a_prefix(path):
    on_the_left, with_holes = padded(70, 2)[:, ::-1], np.arange(40).reshape(2, 20) % 3 == 0
    assert_matches(compiled(path), path, [on_the_left, with_holes])


@each_export
def test_a_wholly_masked_row_means_what_the_graph_says(path):
    assert_matches(compiled(path), path, [padded(9, 0)])


@each_export
def test_attention_is_found_in_each_layer(path):
    layers = {each.key: each.value for each in onnx.load(path).metadata_props}["layers"]
    assert compiled(path).composites.count("attention") == int(layers)


def test_the_baseline_instruction_set_gives_the_same_results():
    path = EXPORTS[0]
    assert_matches(compile_model(path, "--target", "x86-64-v2"), path, [padded(1), padded(33, 1, 17)])
