import os
import subprocess
import sys
from pathlib import Path

import faiss
import numpy as np
import pytest
from helpers import identify_person_id, invoke, report

from refresher import Gallery, RefresherError, model_loader
from refresher.cli import doctor
from refresher.matching import gpu
from refresher.settings import Settings
from refresher.vision import sample_images
from refresher.vision.model_cards import ModelCard
from refresher_engines import Compiler, EngineError, tensorrt_plans
from refresher_engines.onnxruntime_backend import OnnxRuntimeEngine


def load_refiner(compiler):
    card = ModelCard.load("landmarks")
    return compiler.load(card.graph("refiner"), lambda: [sample_images.batch(card.frame)])


def test_the_engines_agree_on_real_faces(faces):
    tuned, portable = (
        np.array(model_loader.load(Settings.load(engine=name)).embed(list(faces.values())))
        for name in ("openvino", "onnxruntime")
    )
    assert (tuned * portable).sum(1).min() > 0.999


def test_an_answer_does_not_depend_on_its_batch(faces):
    embed = model_loader.load(Settings.load(engine="openvino")).embed
    assert np.array_equal(embed(list(faces.values()))[3], embed([list(faces.values())[3]])[0])


@pytest.mark.parametrize(
    ("faulty", "outcome"), [({"half"}, "f32"), ({"half", "f32"}, None), (set(), "half")]
)
def test_only_a_faithful_precision_is_used(tmp_path, faulty, outcome):
    class Engine(OnnxRuntimeEngine):
        def run(self, *inputs):
            return [
                output * (1.1 if self.precision in faulty else 1) for output in super().run(*inputs)
            ]

    def compile(graph, precision):
        engine = Engine(graph)
        engine.precision = precision
        return engine

    compiler = Compiler("onnxruntime", tmp_path)
    compiler.backend.reduced_precision, compiler.backend.compile = "half", compile
    for _ in ("checked", "remembered"):
        if outcome:
            assert load_refiner(compiler).precision == outcome
        else:
            with pytest.raises(EngineError, match="wrong answers"):
                load_refiner(compiler)


def test_threads_may_all_make_the_first_call_at_once(tmp_path):
    load_refiner(Compiler("openvino", tmp_path))
    script = f"""
import sys, threading, numpy, pathlib, refresher_engines, refresher.vision.model_cards
graph = refresher.vision.model_cards.ModelCard.load("landmarks").graph("refiner")
engine = refresher_engines.Compiler("openvino", pathlib.Path({str(tmp_path)!r})).load(graph, None)
assert engine._idle, "it has not been run"
sys.setswitchinterval(1e-6)
gate, crops = threading.Barrier(8), numpy.zeros((1, 3, 64, 64), "f")
for _ in range(8):
    threading.Thread(target=lambda: (gate.wait(), engine.run(crops))).start()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_a_saved_engine_is_not_compiled_again_and_answers_the_same(tmp_path, monkeypatch):
    card = ModelCard.load("residual")
    inputs = [sample_images.batch(card.frame), np.tile(np.float32([30, 50]), (5, 1))]

    def answers():
        engine = Compiler("openvino", tmp_path).load(card.graph("generator"), lambda: inputs)
        return [output.tobytes() for output in engine.run(*inputs)]

    fresh = answers()
    with monkeypatch.context() as patch:
        patch.setattr("openvino.Core.compile_model", None)
        assert answers() == fresh
    for saved in tmp_path.glob("*.blob*"):
        saved.unlink()
    kept = set(tmp_path.iterdir())
    monkeypatch.setattr(Path, "write_bytes", lambda *_: os.close(-1))  # As on a full disk.
    assert answers() == fresh and set(tmp_path.iterdir()) == kept


def test_a_damaged_cache_is_made_again(tmp_path):
    crops = sample_images.batch(ModelCard.load("landmarks").frame)
    before = load_refiner(Compiler("auto", tmp_path)).run(crops)
    for path in [each for each in tmp_path.iterdir() if each.suffix != ".sha256"]:
        path.write_bytes(path.read_bytes()[:-3])
    assert np.array_equal(load_refiner(Compiler("auto", tmp_path)).run(crops), before)


@pytest.mark.skipif(tensorrt_plans.is_installed(), reason="TensorRT is installed")
@pytest.mark.parametrize("command", ["run", "status", "daemon", "demo"])
def test_asking_for_a_missing_engine_fails_at_once(gallery, command):
    result = invoke(command, "--engine", "tensorrt")
    assert result.exit_code == 1 and "tensorrt engine is not available" in result.stderr


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_that_is_only_listed_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    assert not Compiler("onnxruntime", tmp_path).backend.on_gpu
    assert Compiler("auto", tmp_path).name == "openvino"


def test_faiss_touches_a_gpu_only_if_the_engine_does_and_a_trial_survives(
    gallery, faces, monkeypatch
):
    made = []
    monkeypatch.setattr(
        faiss, "StandardGpuResources", lambda: made.append("resources"), raising=False
    )
    monkeypatch.setattr(
        faiss, "index_cpu_to_gpu", lambda *given: made.append("copy") or given[2], raising=False
    )
    monkeypatch.setattr(faiss, "get_num_gpus", None)
    for on_gpu, trial, expected in (
        (False, "pass", []),
        (True, "import os; os._exit(134)", []),
        (True, "pass", ["resources", "copy", "copy"]),
    ):
        monkeypatch.setattr(gallery.models().compiler.backend, "on_gpu", on_gpu)
        monkeypatch.setattr(gpu, "TRIAL", trial)
        gpu.works.cache_clear()
        opened = Gallery()
        for change, answer in ((opened.deactivate, None), (opened.activate, "a")):
            change("a")
            assert (
                identify_person_id(opened, faces["a"]) == answer
                and identify_person_id(opened, faces["b"]) == "b"
            )
        assert made == expected
    gpu.works.cache_clear()


def test_build_and_doctor():
    built = report("engines", "build")["models"]
    assert (
        "residual/generator.onnx" in built
        and min(each["cosine"] for each in built.values()) >= 0.999
    )
    results = {check["name"]: check["result"] for check in report("doctor")["checks"]}
    assert (results["residual"], results["FAISS"], results["gallery"]) == ("ok", "ok", "absent")
    assert report("doctor", "--pack", "nowhere", status=1)["ok"] is False


@pytest.mark.parametrize(
    "installed",
    [
        ["faiss-cpu", "faiss_gpu"],
        ["onnxruntime", "onnxruntime-gpu"],
        ["tensorrt_cu13", "nvidia-cublas-cu12"],
    ],
)
def test_doctor_finds_clashes(installed):
    assert doctor.check_packages(installed[:1]) == "no clashes"
    with pytest.raises(RefresherError, match=r"more than once|are mixed"):
        doctor.check_packages(installed)
