"""Device tensors that pass between streams. The stand-in runs those in a random order, and reports races."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vmx
from support import assert_same, compile_model, floats, model_from_text

PER_THREAD_STREAM = 2
READ_ONLY, COPIED = 1, 2


@pytest.fixture(scope="module")
def negation():
    return compile_model("main (float[n] x) => (float[n] y) { y = Neg(x) }", "--target", "cuda")


@pytest.fixture
def load(negation):
    return lambda: vmx.load(negation.path, device="cuda")


@pytest.fixture(params=range(3))
def shuffled(request, driver):
    driver.change("seed", request.param)
    return driver


def filled(value):
    return np.full(300, value, "f")


def firsts(tensors):
    return [tensor.numpy()[0] for tensor in tensors]


class Foreign:
    """A tensor of another library, known only through DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def words_of(capsule, name):
    """The struct in a DLPack capsule."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name.encode())


def test_tensors_stay_on_the_device_and_in_the_callers_stream(load, negation, driver):
    model, x, stream = load(), floats(35), driver.new_stream()
    (first,) = model.run([x], keep_on_device=True)
    driver.reset()
    (second,) = model.run([Foreign(first)], stream=stream)
    (third,) = model.run([second], stream=stream)
    assert (third.shape, third.dtype, third.device) == ((35,), np.float32, "cuda:0")
    assert list(map(driver.count, ["cuStreamSynchronize", "cuMemcpyHtoDAsync_v2", "kernels"])) == [0, 0, 0]
    assert_same(model.run([third], keep_on_device=False), [x])
    assert_same([first.numpy(), third.numpy()], [-x, -x])
    with pytest.raises(vmx.InvalidArgumentError, match="is on cuda:0, but the model runs on the CPU"):
        vmx.load(negation.source).run([first])


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign], ids=["own", "dlpack"])
def test_an_output_is_not_reused_while_another_stream_reads_it(load, shuffled, wrap):
    a, b, stream = load(), load(), shuffled.new_stream()
    results = [b.run([wrap(*a.run([filled(x)], keep_on_device=True))], stream=stream)[0] for x in range(20)]
    assert firsts(results) == list(range(20))


@pytest.mark.parametrize("names_its_stream", [True, False])
def test_nor_while_a_dlpack_consumer_does(load, shuffled, names_its_stream):
    model, stream = load(), shuffled.new_stream()
    copies = [shuffled.upload(filled(0)) for _ in range(30)]
    before = shuffled.count("live_allocations")
    for x, copy in enumerate(copies):
        capsule = model.run([filled(x)], keep_on_device=True)[0].__dlpack__(stream=stream if names_its_stream else -1)
        shuffled.call("cuMemcpyDtoDAsync_v2", copy, words_of(capsule, "dltensor")[0], filled(0).nbytes, stream)
    assert [shuffled.download(copy, filled(0), stream)[0] for copy in copies] == [-x for x in range(30)]
    assert shuffled.count("live_allocations") - before < 15


def test_a_chain_in_one_stream_neither_waits_nor_allocates(load, driver):
    model, stream = load(), driver.new_stream()
    (tensor,) = model.run([filled(1)], keep_on_device=True, stream=stream)
    for turn in range(21):
        (tensor,) = model.run([Foreign(tensor)], stream=stream)
        if turn == 3:
            before = [driver.count(name) for name in ("cuMemAlloc_v2", "cuCtxSynchronize", "cuStreamSynchronize")]
    assert [driver.count(name) for name in ("cuMemAlloc_v2", "cuCtxSynchronize", "cuStreamSynchronize")] == before
    assert firsts([tensor]) == [1]


def test_the_per_thread_stream_is_another_in_each_thread(load, shuffled):
    model = load()
    tensors = model.run([filled(1)], keep_on_device=True)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for thread in [one, other] * 3:
            tensors = thread.submit(model.run, tensors, stream=PER_THREAD_STREAM).result()
    assert firsts(tensors) == [-1]


def test_a_tensor_outlives_its_stream(load, shuffled):
    model, stream = load(), shuffled.new_stream()
    (tensor,) = model.run(model.run([filled(5)], keep_on_device=True), stream=stream)
    shuffled.call("cuStreamDestroy_v2", stream)
    assert firsts([*model.run([Foreign(tensor)], stream=shuffled.new_stream()), tensor]) == [-5, 5]


def test_a_shared_cache_goes_out_read_only_or_as_a_copy(driver):
    text = "main (float[2, p, 3] past, float[2, n, 3] rows) => (float[] now) { now = Concat<axis=1>(past, rows) }"
    model = vmx.load(model_from_text(text).SerializeToString(), device="cuda")
    cache = np.zeros((2, 0, 3), "f")
    for seed in range(3):
        (cache,) = model.run([cache, floats(2, 1, 3, seed=seed)], keep_on_device=True)
    shared, copied = (cache.__dlpack__(max_version=(1, 0), copy=copy) for copy in (None, True))
    assert [words_of(each, "dltensor_versioned")[3] for each in (shared, copied)] == [READ_ONLY, COPIED]
    unversioned = cache.__dlpack__()
    address = words_of(unversioned, "dltensor")[0]
    assert address != words_of(shared, "dltensor_versioned")[4]
    assert_same([driver.download(address, cache.numpy())], [cache.numpy()])
    with pytest.raises(BufferError, match="read-only"):
        cache.__dlpack__(copy=False)


def test_a_run_may_be_captured_into_the_callers_graph(driver):
    chain = " ".join(f"x{k + 1} = Softmax<axis={k % 2}>(x{k})" for k in range(4))
    text = f"main (float[m, 2] x0) => (float[m, 2] x4) {{ {chain} }}"
    model, stream = vmx.load(model_from_text(text).SerializeToString(), device="cuda"), driver.new_stream()
    (x,) = model.run([floats(3, 2)], keep_on_device=True)
    for _ in range(4):  # so that VMX has a graph of its own
        model.run([x], stream=stream)
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    (y,) = model.run([x], stream=stream)
    with pytest.raises(vmx.UnsupportedError, match="the stream is being captured"):
        model.run([floats(3, 2)], stream=stream)
    graph = ctypes.c_uint64()
    driver.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    executable = driver.make("cuGraphInstantiateWithFlags", graph, 0)
    for seed in (1, 2):
        model.run([floats(5000 * seed, 2)])  # which takes a new arena
        given = floats(3, 2, seed=seed)
        driver.call("cuMemcpyHtoDAsync_v2", x._address, given.tobytes(), given.nbytes, stream)
        driver.call("cuGraphLaunch", executable, stream)
        assert_same([driver.download(y._address, given, stream)], model.run([given]))
