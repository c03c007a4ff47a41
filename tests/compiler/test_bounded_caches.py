"""Caches that slide, or that have a fixed size. They are updated in place, and are values all the same."""

import numpy as np
import pytest

import vmx
from support import assert_same, floats, model_from_text, run_onnxruntime

HEAD = """main (float[b, 2, p, 3] past, float[b, 2, n, 3] rows) => (float[] present, float[] sums)
    <int64[1] axis = {2}, int64[1] start = {-40}, int64[1] end = {9223372036854775807}>"""
WINDOWS = {
    "cut after": "all = Concat<axis=2>(past, rows) present = Slice(all, start, end, axis) sums = ReduceSum(all, axis)",
    "cut before": "a = Slice(past, start, end, axis) present = Concat<axis=2>(a, rows) sums = ReduceSum(present, axis)",
}
FIXED_HEAD = """main (float[2, 2, 50, 3] past, float[2, 2, n, 3] rows, int64[n] at) => (float[] present, float[] sums)
    <int64[1] axis = {2}, int64[1] last = {1}, int64[4] column = {1, 1, -1, 1}, int64[2] firsts = {0, 0}>"""
FIXED = {
    "elements": """s = Shape(rows) c = Reshape(at, column) i = Expand(c, s)
        present = ScatterElements<axis=2>(past, i, rows)""",
    "transposed": """p = Transpose<perm=[2, 1, 0, 3]>(past) r = Transpose<perm=[2, 1, 0, 3]>(rows)
        i = Unsqueeze(at, last) s = ScatterND(p, i, r) present = Transpose<perm=[2, 1, 0, 3]>(s)""",
    "tensor": 'i = Gather(at, firsts) present = TensorScatter<axis=2, mode="circular">(past, rows, i)',
}


def address(array):
    return array.__array_interface__["data"][0]


class Stepper:
    """Holds each step to ONNX Runtime's."""

    def __init__(self, text):
        self.source = model_from_text(text, 24).SerializeToString()
        self.model, self.steps = vmx.load(self.source), 0

    def __call__(self, past, count=1):
        self.steps += 1
        feeds = {"past": past, "rows": np.round(floats(len(past), 2, count, 3, seed=self.steps) * 8)}
        if len(self.model.inputs) == 3:
            feeds["at"] = (np.arange(count) + 7 * self.steps) % 50
        before, got = past.copy(), self.model.run(feeds)
        assert_same([*got, past], [*run_onnxruntime(self.source, feeds | {"past": before})[0], before], rtol=0, atol=0)
        return got[0]


@pytest.fixture(params=WINDOWS)
def slide(request):
    return Stepper(f"{HEAD} {{ {WINDOWS[request.param]} }}")


@pytest.fixture(params=FIXED)
def overwrite(request):
    return Stepper(f"{FIXED_HEAD} {{ {FIXED[request.param]} sums = ReduceSum(present, axis) }}")


def test_a_window_slides_through_its_memory_and_earlier_outputs_stay(slide):
    past, held, moves = slide(np.zeros((2, 2, 0, 3), "f"), 35), [], 0
    for _ in range(150):
        held.append((past, past.copy()))
        past = slide(past)
        moves += not np.shares_memory(past, held[-1][0])
    assert moves <= 5
    assert all(np.array_equal(*pair) for pair in held)


def test_a_window_that_is_not_fed_back_is_a_plain_array(slide):
    for past, count in [(0, 90), (60, 1), (40, 0), (0, 0)]:
        present = slide(floats(2, 2, past, 3).round(), count)
        assert present.flags.c_contiguous
        assert present.flags.writeable


def test_a_window_may_be_fed_twice_or_changed(slide):
    root = slide(slide(slide(floats(2, 2, 60, 3).round())))
    for changed in (root, root, root[:, :, 5:], root[:, :, :-2], root[::-1], root[:1], root[1:]):
        slide(slide(changed, 3), 100)


def test_a_fixed_cache_takes_turns_between_two_blocks(overwrite):
    past, addresses, obstacles = np.zeros((2, 2, 50, 3), "f"), [], []
    for step in range(30):
        past = overwrite(past, 1 + step % 3)
        addresses.append(address(past))
        obstacles.append(overwrite(np.zeros_like(past)))  # would take a block that has been freed
    assert len(set(addresses[2:])) == 2
    assert not past.flags.writeable


def test_versions_of_a_fixed_cache_that_are_held_stay(overwrite):
    past = overwrite(np.zeros((2, 2, 50, 3), "f"))
    past[0] = 5  # the first is the caller's own
    held = []
    for step in range(30):
        if step % 4 == 0:
            held.append((past, past.copy()))
            overwrite(overwrite(overwrite(past)))
        past = overwrite(past[::-1] if step == 17 else past, 50 if step == 9 else 2)
    assert all(np.array_equal(*pair) for pair in held)


@pytest.mark.parametrize("body", WINDOWS.values(), ids=list(WINDOWS))
def test_a_dry_run_gives_the_windows_shape(body):
    model = Stepper(f"{HEAD} {{ {body} }}").model
    feeds = {"past": floats(2, 2, 60, 3), "rows": floats(2, 2, 3, 3)}
    assert model.dry_run(feeds).shapes == [each.shape for each in model.run(feeds)]
