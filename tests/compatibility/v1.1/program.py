"""An application that takes VMX for onnxruntime. It runs in its own folder, and takes a path to write."""

import numpy as np
import onnx.parser

import vmx

feeds = {"x": np.float32([[-1, 0], [1, 1]]), "colour": np.array(["green", "blue"], object)}
label, odds, code = vmx.load("labels.vmx").run(feeds)
assert label.tolist() == ["low", "high"] and code.tolist() == [8, -1]
assert odds[1] == {"low": 0, "middle": 0, "high": 0.25}

(remark,) = vmx.explain("../v1/affine.onnxtxt")
assert isinstance(remark, vmx.Remark) and remark.operation == "matmul" and remark.kernel and not remark.is_fallback

vmx.install(fallback=False)
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

options = onnxruntime.SessionOptions()
options.winograd = False
options.add_session_config_entry("vmx.winograd", "0")
with open("scale.onnxtxt") as file:
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(file.read()).SerializeToString(), options)
assert isinstance(session, vmx.InferenceSession)
assert [each.name for each in session.get_overridable_initializers()] == ["factor"]
x, y = np.float32([1, 2, 3]), np.float32([4])
assert session.run(["scaled"], {"x": x, "y": y, "factor": y})[0].tolist() == [4, 8, 12]
binding = session.io_binding()
binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(x))
binding.bind_cpu_input("y", y)
binding.bind_output("negated")
session.run_with_iobinding(binding)
assert binding.copy_outputs_to_cpu()[0].tolist() == [-4]
try:
    session.run(None, {"x": x, "y": y.astype(np.int8)})
except InvalidArgument:
    print("done")
