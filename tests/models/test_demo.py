import re
import subprocess

import numpy as np

from support import BIN, ROOT, compile_model

DEMO = ROOT / "examples/demo"


def test_one_compiled_file_sorts_digits_of_any_length():
    model = compile_model(DEMO / "sorter.onnx")
    for digits in ([7], [3, 1, 2], [8, 6, 7, 5, 3, 0, 9], [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3]):
        assert model.run({"digits": np.array(digits)})[0].tolist() == sorted(digits)


def test_the_demo_shows_three_sorted_lists(tmp_path):
    shown = subprocess.run([DEMO / "run", BIN, tmp_path], capture_output=True, text=True, check=True).stdout
    runs = re.findall(r"--input digits=(\S+)\n([^$]*)", shown)
    assert len(runs) == 3
    for digits, output in runs:
        assert " ".join(sorted(digits.split(","))) in " ".join(re.findall(r"\d+", output))
