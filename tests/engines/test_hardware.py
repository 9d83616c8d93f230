"""These need an NVIDIA GPU. `refresher doctor` makes the first three checks too."""

import gc
from concurrent.futures import ThreadPoolExecutor

import gpu_double
import numpy as np
import onnxruntime
import pytest
from helpers import ON_GPU, identify_person_id

from refresher import Entry, Gallery
from refresher.aging.methods import METHODS
from refresher.cli import doctor
from refresher.matching import gpu
from refresher.settings import Settings
from refresher.vision import sample_images
from refresher.vision.model_cards import ModelCard
from refresher_engines import Compiler, EngineError, tensorrt_plans
from refresher_engines.onnxruntime_backend import CUDA, OnnxRuntimeEngine

pytestmark = ON_GPU


@pytest.fixture
def driver():
    return pytest.importorskip("pycuda.driver")


def test_pycuda(driver):
    assert "sm_" in doctor.check_pycuda()


def test_tensorrt():
    if not tensorrt_plans.is_installed():
        pytest.skip("TensorRT is not installed")
    assert "aged a sample face" in doctor.check_tensorrt(Settings.load())


def test_faiss_gpu():
    if not gpu.is_built_in():
        pytest.skip("faiss-gpu is not installed")
    assert doctor.check_faiss().endswith("GPU")


def test_real_buffers_serve_any_batch_from_any_thread_and_are_freed(driver, tmp_path, monkeypatch):
    """The context, stream and memory are PyCUDA's. Only TensorRT's runtime is the stand-in."""
    from refresher_engines import cuda, tensorrt_backend

    def execute(context, stream):
        driver.Context.synchronize()
        places = context._addresses
        feed = {n: driver.from_device(places[n], s, "f") for n, s in context._shapes.items()}
        for name, output in context._engine.compute(feed).items():
            driver.memcpy_htod(places[name], output)
        return isinstance(stream, int) and stream != 0

    monkeypatch.setattr(gpu_double, "_in_context", driver.Context.synchronize)
    monkeypatch.setattr(gpu_double.IExecutionContext, "execute_async_v3", execute)
    card, device = ModelCard.load("age"), cuda.Gpu()
    graph = Compiler("onnxruntime", tmp_path).prepare(card.graph("estimator"))
    with device.current():
        plan = gpu_double.ICudaEngine(graph, 32)
        engine = tensorrt_backend.TensorRtEngine(device, plan, graph, "f32")
    places = [buffer.address for buffer in engine._buffers.values()]

    crops, sizes = np.tile(sample_images.batch(card.frame), (7, 1, 1, 1)), [1, 35, 2, 32] * 4
    (expected,) = OnnxRuntimeEngine(graph).run(crops)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(engine.run, [crops[:size] for size in sizes])
        for size, (found,) in zip(sizes, answers, strict=True):
            assert np.allclose(found, expected[:size], atol=0.001)
    del engine
    gc.collect()
    for place in places:
        with pytest.raises(EngineError, match="CUDA failed"), device.current():
            driver.from_device(place, 1, "f")


@pytest.mark.parametrize("method", METHODS)
def test_onnx_runtime_on_cuda_makes_a_gallery_that_a_cpu_can_serve(faces, monkeypatch, method):
    if CUDA not in onnxruntime.get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    with Gallery(engine="onnxruntime") as gallery:
        assert gallery.models().compiler.backend.on_gpu
        gallery.enroll(Entry(name, faces[name]) for name in "abcd")
        assert gallery.run(20, method).aged >= 1 and identify_person_id(gallery, faces["e"]) is None
        on_gpu = gallery.identify(faces["a2"])
    monkeypatch.setattr("refresher_engines.onnxruntime_backend._cuda_works", lambda: False)
    with Gallery(engine="onnxruntime", cache="another") as gallery:
        assert not gallery.models().compiler.backend.on_gpu
        on_cpu = gallery.identify(faces["a2"])
    assert on_gpu.person_id == on_cpu.person_id == "a"
    assert on_gpu.score == pytest.approx(on_cpu.score, abs=0.001)
