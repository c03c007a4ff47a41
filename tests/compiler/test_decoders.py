"""A whole decoder, step after step."""

import numpy as np
import pytest

import vmx
from support import Refusal, assert_same, compile_model, floats, networks, on_host, run_onnxruntime


@pytest.fixture(scope="module")
def decoder():
    network = networks.Decoder()
    return network, compile_model(network.model, "--target", "native,cuda", "--precision", "fp32")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_decoder_in_a_loop(decoder, device):
    network, compiled = decoder
    model, past, calls = vmx.load(compiled.path, device=device), 0, []
    for new in (7, 1, 1, 1, 3, 70, 1, 1):
        feeds = network.feeds(2, new, past)
        calls.append((feeds, model.run(feeds, keep_on_device=device == "cuda")))
        past = calls[-1][1][1:]
    all_feeds = [{name: on_host(tensor) for name, tensor in feeds.items()} for feeds, _ in calls]
    for (_, got), want in zip(calls, run_onnxruntime(compiled.source, *all_feeds), strict=True):
        assert_same(list(map(on_host, got)), want)


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e4])
@pytest.mark.parametrize("level", ["x86-64-v2", "native"])
def test_a_long_cache_is_attended_to_in_parts(hidden, level):
    compiled = compile_model(
        """main (float[b, 2, n, 24] q, float[b, 2, t, 24] k, float[b, 2, t, 21] v, float[b, 1, n, t] mask)
            => (float[] y) {
            turned = Transpose<perm=[0, 1, 3, 2]>(k) products = MatMul(q, turned) scores = Add(products, mask)
            weights = Softmax(scores) y = MatMul(weights, v) }""",
        "--target",
        level,
    )
    cases = [
        (255, 0, 255),
        (256, 0, 256),
        (700, 500, 700),
        (700, 0, 3),
        (2049, 600, 1300),
        (2049, 0, 0),
        (7636, 0, 0),
        (7636, 0, 7636),
        (8193, 9, 8193),
    ]
    for keys, first, end in cases:
        q, k, v = floats(2, 2, 2, 24), floats(2, 2, keys, 24), floats(2, 2, keys, 21)
        mask = np.zeros((2, 1, 2, keys), np.float32)
        mask[0, 0, 1, :first] = mask[0, 0, 1, end:] = mask[1, ..., :first] = mask[1, ..., end:] = hidden
        k[1, 1, first : first + 1] = np.nan if end else 0
        feeds = {"q": q, "k": k, "v": v, "mask": mask}
        scores = q @ k.swapaxes(2, 3) + mask
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - scores.max(-1, keepdims=True))
        got = compiled.run(feeds, "--threads", 2)
        assert_same(
            got, [weights / weights.sum(-1, keepdims=True) @ v], atol=1e-3 if hidden == -1e4 and not end else 1e-5
        )
        np.testing.assert_array_equal(got[0], compiled.run(feeds, "--threads", 1)[0])
    assert "attention_joining" in compiled.kernels_run(feeds)


def test_a_growing_length_needs_no_new_graph(decoder, driver):
    network, compiled = decoder
    model, past = vmx.load(compiled.path, device="cuda"), 20
    for step in range(20):
        if step == 8:
            driver.reset()
        past = model.run(network.feeds(1, 1, past), keep_on_device=True)[1:]
    assert list(map(driver.count, ["cuGraphInstantiateWithFlags", "cuGraphLaunch", "cuLaunchKernel"])) == [0, 12, 0]


def test_a_decoder_fuses_and_stores_its_tied_weights_once(decoder):
    network, _ = decoder
    compiled = compile_model(network.model, "--target", "native")
    assert compiled.composites.count("attention") == network.LAYERS
    assert compiled.composites.count("rms_norm") == 2 * network.LAYERS + 1
    assert len(compiled.launches) <= 12 * network.LAYERS + 9
    stored = sum(len(tensor.raw_data) for tensor in network.model.graph.initializer)
    unused_columns = -network.VOCABULARY % 64 + 2 * network.LAYERS * (-network.KEY_HEADS * network.DEPTH % 64)
    assert compiled.dump["weights"]["bytes"] < stored + 4 * network.HIDDEN * (unused_columns + 1)


def test_what_does_not_fit_is_named(decoder):
    network, compiled = decoder
    feeds = network.feeds(1, 1, 4)
    with pytest.raises(Refusal, match=r"'past.1.key' axis 2 is 3, but 'past' is 4"):
        compiled.run(feeds | {"past.1.key": feeds["past.1.key"][:, :, 1:]})
    with pytest.raises(Refusal, match=r"'past.0.key' axis 1 is 1, but must be 2"):
        compiled.run(feeds | {"past.0.key": feeds["past.0.key"][:, 1:]})
    with pytest.raises(Refusal, match=r"index 400 .* 400"):
        compiled.run(feeds | {"positions": np.array([[400]])})


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_vm_run_feeds_back(decoder, device):
    sizes = ["--dim", "past=5", "--dim", "new=1", "--device", device]
    report = decoder[1].report(*sizes, "--feed-back", "present.*=past.*", "--steps", 9)
    assert [output["shape"] for output in report["outputs"]] == [[1, 1, 100]] + [[1, 2, 14, 16]] * 4


def test_vm_run_grows_a_mask_that_only_a_kernel_finds_too_short():
    text = """main (float[1, p] past, float[1, 1] new, float[1, t] mask) => (float[1, q] present, float[1] last) {
        present = Concat<axis=1>(past, new) size = Shape<start=1>(past) end = Squeeze(size)
        zero = ReduceMin<keepdims=0>(new) none = Sub(zero, zero) shift = Cast<to=7>(none) place = Add(end, shift)
        last = Gather<axis=1>(mask, place) }"""
    report = compile_model(text).report("--dim", "p=5", "--dim", "t=6", "--feed-back", "present=past", "--steps", 4)
    assert report["outputs"][0]["shape"] == [1, 9]


def test_queries_keys_and_values_are_one_product(decoder):
    network, _ = decoder
    remarks = vmx.explain(network.model.SerializeToString(), target="native")
    # With the output's and three of the feed-forward network, and one for the logits.
    assert sum(remark.operation == "matmul" for remark in remarks) == 5 * network.LAYERS + 1
