"""What the runtime asks of the driver, and what it does when the driver says no."""

import gc
import itertools
import os
import pickle
import sys

import numpy as np
import pytest

import vmx
from support import Refusal, assert_same, call, compile_model, floats, model_from_text, networks, run_onnxruntime
from tests.cuda.assembler import toolkit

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


FALLS_BACK = """
import sys, warnings, vmx
print(vmx.get_available_providers()[0])
with warnings.catch_warnings(record=True) as said:
    print(*vmx.InferenceSession(sys.argv[1], providers=vmx.get_all_providers()).get_providers(), said[0].message)
"""


@pytest.mark.parametrize(
    ("variable", "value", "first_available", "reason"),
    [
        ("STANDIN_COMPUTE_MODE", "3", "CUDA", "is busy"),  # which another process has for itself just now
        ("STANDIN_MEMORY", "1000", "CUDA", "is out of memory"),
        ("STANDIN_COMPUTE_MODE", "2", "CPU", "is busy"),  # which no process may use
        ("STANDIN_MAJOR", "7", "CPU", "needs 8.0"),
    ],
)
@pytest.mark.usefixtures("driver")
def test_a_session_falls_back_from_a_card_that_it_cannot_use(resnet, variable, value, first_available, reason):
    available, used = call(
        sys.executable, "-c", FALLS_BACK, resnet.path, env=os.environ | {variable: value}
    ).splitlines()
    assert available == f"{first_available}ExecutionProvider"
    assert used.startswith("CPUExecutionProvider the session runs on the CPU")
    assert reason in used


def test_modules_load_in_parallel(resnet, driver):
    vmx.load(resnet.path, device="cuda")
    assert driver.count("loading_threads") >= min(2, len(os.sched_getaffinity(0)))


def test_machine_code_is_preferred_and_ptx_is_the_fallback(driver, monkeypatch):
    assert {image["target"] for image in compile_model(DOUBLE, "--target", "cuda").dump["images"]} == {"cuda"}
    with pytest.raises(Refusal, match="sm_86 needs NVIDIA's ptxas"):
        compile_model(DOUBLE, "--target", "sm_86")
    monkeypatch.setenv("VMX_PTXAS", toolkit("ptxas"))
    compiled = compile_model(DOUBLE, "--target", "cuda")
    assert {image["target"] for image in compiled.dump["images"]} == {"cuda", "sm_80", "sm_90"}
    assert_same(compiled.run({"x": floats(2, 3)}), [2 * floats(2, 3)])  # the stand-in refuses machine code
    driver.change("takes_machine_code", 1)
    vmx.load(compiled.path, device="cuda")
    assert driver.count("machine_code") in (80, 90)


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
