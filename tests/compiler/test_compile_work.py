"""What keeps a compile short: precompiled microkernels, and one body for kernels that are alike."""

import re

import numpy as np
import pytest

from support import assert_matches_onnxruntime, floats, model_from_text


def functions_in(folder):
    return [name for path in folder.glob("*.ll") for name in re.findall(r"^define .*?@(\w+)", path.read_text(), re.M)]


@pytest.mark.usefixtures("every_level")
def test_layers_of_other_widths_share_their_code(tmp_path):
    widths = [64, 192, 256, 320, 192]
    weights = {f"w{k}": floats(widths[k + 1], widths[k], 1, 1) / widths[k] ** 0.5 for k in range(4)}
    body = " ".join(f"c{k} = Conv(x{k}, w{k}) x{k + 1} = Relu(c{k})" for k in range(4))
    model = model_from_text(f"main (float[n, 64, h, w] x0) => (float[] x4) {{ {body} }}", weights=weights)
    flags = ("--target", "native", "--dump-ir", tmp_path)
    assert_matches_onnxruntime(model, {"x0": floats(2, 64, 5, 7)}, flags=flags)
    functions = functions_in(tmp_path)
    assert any(name.endswith("_body") for name in functions)
    assert not any(name.startswith(("windows", "tile")) for name in functions)


def test_a_long_chain_of_slices():
    steps = 100
    body = " ".join(f"x{k + 1} = Slice(x{k}, first, last)" for k in range(steps))
    text = f"main (float[n] x0, int64[1] first, int64[1] last) => (float[] x{steps}) {{ {body} }}"
    all_feeds = ({"x0": floats(n), "first": np.int64([1]), "last": np.int64([-2])} for n in (500, 20))
    assert_matches_onnxruntime(text, *all_feeds)
