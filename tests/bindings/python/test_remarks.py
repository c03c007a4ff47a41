import dataclasses

import pytest

import vmx
from support import ROOT, run_tool
from vmx._remarks import take_remarks

TUNED = vmx.Remark("main", "cpu", ("dense", "{}\x1b[2J"), "matmul", "matmul f32", ("no VNNI",), is_fallback=False)
FALLBACK = dataclasses.replace(TUNED, kernel="nest", is_fallback=True)


def test_a_remark_reads_as_in_the_command():
    assert str(TUNED) == "matmul in main on cpu: matmul f32\n  nodes: dense, {}\\x1b[2J\n  why: no VNNI"
    assert "nest (a fallback" in str(FALLBACK)


def test_fallbacks_make_one_warning(caplog):
    take_remarks([dataclasses.astuple(TUNED)])
    assert not caplog.records
    take_remarks([dataclasses.astuple(each) for each in [TUNED, *[FALLBACK] * 300]])
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("vmx", "WARNING")
    assert record.getMessage() == f"{FALLBACK}\nand 299 more, which vmx.explain lists"


def test_explain_takes_the_options_of_compile():
    with pytest.raises(vmx.InvalidArgumentError, match="no precision 'fp8'"):
        vmx.explain(ROOT / "examples/scale.onnxtxt", precision="fp8")


def test_a_model_without_heavy_operations_has_no_remarks(tmp_path, capsys):
    model = tmp_path / "neg.onnxtxt"
    model.write_text('<ir_version: 8, opset_import: ["": 17]> main (float[n] x) => (float[n] y) { y = Neg(x) }')
    assert vmx.explain(model) == []
    assert vmx.compile(model, tmp_path / "neg.vmx", explain=True).exists()
    assert capsys.readouterr().out == run_tool("vm-compile", model, "--explain") == "no heavy operations\n"
