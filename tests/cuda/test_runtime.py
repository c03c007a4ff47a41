"""What the runtime asks of the driver, and what it does when the driver says no."""

import ctypes
import gc
import itertools
import pickle

import numpy as np
import pytest

import vmx
from support import Refusal, assert_same, compile_model, floats, model_from_text, networks, run_onnxruntime

DOUBLE = "main (float[m, n] x) => (float[m, n] y) { y = Add(x, x) }"
GATHER = "main (float[n, 4] table, int64[k] at) => (float[k, 4] y) { rows = Gather(table, at) y = Neg(rows) }"
ILLEGAL_ADDRESS = 700


def load(text, **options):
    return vmx.load(model_from_text(text).SerializeToString(), device="cuda", **options)


@pytest.fixture(scope="module")
def resnet():
    return compile_model(networks.resnet(8), "--target", "native,cuda", "--precision", "fp32")


def test_one_file_runs_on_both_devices(resnet):
    feeds = {"images": floats(1, 3, 20, 24)}
    want = run_onnxruntime(resnet.source, feeds)[0]
    for providers in (["CPUExecutionProvider"], ["CUDAExecutionProvider", "CPUExecutionProvider"]):
        session = pickle.loads(pickle.dumps(vmx.InferenceSession(resnet.path, providers=providers)))
        assert session.get_providers() == providers
        assert_same(session.run(None, feeds), want)


def test_a_shape_that_recurs_is_one_graph_launch_and_one_wait(resnet, driver):
    model = vmx.load(resnet.path, device="cuda")
    feeds = {"images": floats(1, 3, 16, 16)}
    first = model.run(feeds)
    for _ in range(6):
        model.run(feeds)
    driver.reset()
    assert_same(model.run(feeds), first, rtol=0, atol=0)
    calls = [
        "cuGraphLaunch",
        "cuStreamSynchronize",
        "cuLaunchKernel",
        "cuMemAlloc_v2",
        "cuGraphExecKernelNodeSetParams_v2",
    ]
    assert list(map(driver.count, calls)) == [1, 1, 0, 0, 0]


def test_the_cache_of_graphs_is_bounded(driver):
    chain = " ".join(f"x{k + 1} = Softmax<axis={k % 2}>(x{k})" for k in range(4))
    model = load(f"main (float[m, 2] x0) => (float[m, 2] x4) {{ {chain} }}")
    before = driver.count("live_graph_execs")
    for rows, _ in itertools.product(range(120, 30, -1), range(5)):
        assert model.run([np.ones((rows, 2), "f")])[0].tolist() == [[0.5, 0.5]] * rows
    assert 1 < driver.count("live_graph_execs") - before <= 64


def test_contexts_share_the_weights(resnet, driver):
    model = vmx.load(resnet.path, device="cuda")
    driver.reset()
    model.trim()  # the next run makes a new context
    model.run({"images": floats(1, 3, 8, 8)})
    assert driver.count("cuMemcpyHtoDAsync_v2") == 1
    assert driver.count("cuModuleLoadDataEx") == 0


def test_only_a_size_that_depends_on_device_data_waits(driver):
    reshape = load("main (float[n] x, int64[2] to) => (float[a, b] y) { r = Reshape(x, to) y = Neg(r) }")
    nonzero = load("main (float[n] x) => (int64[1, k] y) { y = NonZero(x) }")
    driver.reset()
    assert reshape.run([floats(6), [2, 3]])[0].shape == (2, 3)
    assert driver.count("cuStreamSynchronize") == 1
    assert nonzero.run([[0, 1, 2]])[0].tolist() == [[1, 2]]
    assert driver.count("cuStreamSynchronize") == 3


class Foreign:
    """A tensor of another library, known only through DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_tensors_stay_on_the_device_and_in_the_callers_stream(driver):
    model, x = load(DOUBLE), floats(5, 7)
    library, context, stream = driver.library(), ctypes.c_void_p(), ctypes.c_void_p()
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == library.cuCtxPushCurrent_v2(context) == 0
    assert library.cuStreamCreate(ctypes.byref(stream), 1) == library.cuCtxPopCurrent_v2(None) == 0
    (twice,) = model.run([x], keep_on_device=True)
    driver.reset()
    (four,) = model.run([Foreign(twice)], stream=stream.value)
    (eight,) = model.run([four], stream=stream.value)
    assert (eight.shape, eight.dtype, eight.device) == ((5, 7), np.float32, "cuda:0")
    assert list(map(driver.count, ["cuStreamSynchronize", "cuMemcpyHtoDAsync_v2", "kernels"])) == [0, 0, 0]
    assert_same(model.run([eight], keep_on_device=False), [16 * x])
    assert_same([twice.numpy(), eight.numpy()], [2 * x, 8 * x])
    with pytest.raises(vmx.InvalidArgumentError, match="is on cuda:0, but the model runs on the CPU"):
        vmx.load(model_from_text(DOUBLE).SerializeToString()).run([twice])


def test_inputs_with_strides_and_larger_than_the_staging_memory():
    x = floats(1500, 1600).T
    assert_same(load(DOUBLE).run([x]), [2 * x])


def test_an_index_out_of_range_is_named_and_the_context_goes_on():
    model, table = load(GATHER), floats(3, 4)
    with pytest.raises(vmx.InvalidArgumentError, match=r"Gather.* 70000000\b"):
        model.run([table, [0, 70000000, 1]])
    assert_same(model.run([table, [2, -3]]), [-table[[2, 0]]])


def test_out_of_memory_is_named_and_the_context_goes_on(driver):
    model = load(DOUBLE)
    model.run([floats(1, 1)])
    driver.change("memory", driver.count("live_bytes") + 100_000)
    with pytest.raises(vmx.OutOfMemoryError, match="CUDA device 0 is out of memory"):
        model.run([floats(300, 300)])
    assert_same(model.run([floats(3, 3)]), [2 * floats(3, 3)])


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("VMX_CUDA_DRIVER", "libnone.so", "there is no CUDA driver"),
        ("STANDIN_DRIVER_VERSION", "11080", "too old: it serves CUDA 11.8"),
        ("STANDIN_DEVICE_COUNT", "0", "there is no CUDA device 0"),
        ("STANDIN_MAJOR", "7", "compute capability 7.0, but VMX needs 8.0"),
    ],
)
@pytest.mark.usefixtures("driver")
def test_a_machine_that_cannot_run_it(resnet, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(Refusal, match=message):
        resnet.report("--device", "cuda")
    assert resnet.report()["outputs"]


def test_a_device_or_code_that_is_not_there(resnet):
    with pytest.raises(Refusal, match="there is no CUDA device 99"):
        resnet.report("--device", "cuda:99")
    with pytest.raises(Refusal, match="has no CUDA code; compile it with --target native,cuda"):
        compile_model(DOUBLE, "--target", "native").report("--device", "cuda")


def test_each_driver_call_may_fail(driver):
    """The failure is an error or harmless, and it is never a wrong result."""
    chain = " ".join(f"x{k + 1} = Softmax<axis={k % 2}>(x{k})" for k in range(4))
    compiled = compile_model(f"main (float[m, 2] x0) => (float[m, 2] x4) {{ {chain} }}", "--target", "cuda")

    def use():
        model = vmx.load(compiled.path, device="cuda")
        return [model.run([np.ones((3, 2), "f")])[0].tolist() for _ in range(3)]

    def live():
        gc.collect()
        return [
            driver.count(f"live_{kind}")
            for kind in ("allocations", "host_allocations", "modules", "streams", "events", "graphs", "graph_execs")
        ]

    before = live()
    want = use()
    assert live() == before
    errors = []
    for successes in range(200):
        driver.fail_call("*", successes, ILLEGAL_ADDRESS)
        failed_before = len(errors)
        try:
            assert use() == want
        except vmx.Error as error:
            errors.append(str(error))
        driver.reset()
        # A call that frees something has nobody to report to, and what it fails to free stays.
        before, previous = live(), before
        assert before == previous or len(errors) == failed_before, errors[-1]
    assert 30 < len(errors) < 150
    assert all("CUDA_ERROR_ILLEGAL_ADDRESS" in error for error in errors)
