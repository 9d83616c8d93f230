"""Plans from NVIDIA's real builder, run by a stand-in; and our calls against the real bindings."""

import ast
import gc
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import gpu_double
import numpy as np
import pytest
from helpers import ROOT, SHARED, assert_builds, identify_person_id, invoke, report

from refresher import Entry, Gallery
from refresher.vision import model_cards, sample_images
from refresher.vision.model_cards import ModelCard
from refresher_engines import Compiler, EngineError, cache, graphs, signature
from refresher_engines.tensorrt_plans import TensorRtPlanBuilder, largest_batch


@pytest.fixture
def builds(rtx, monkeypatch):
    """A card that runs plans. Gives the precision of each that is built from now on."""
    built, build = [], TensorRtPlanBuilder._build

    def remembered(self, graph, precision):
        plan = build(self, graph, precision)
        model = graph.read_bytes() if precision == "f32" else graphs.to_half_precision(graph)
        shapes = [each.shape[1:] for each in signature(graph)[0]]
        gpu_double.PLANS[plan] = model, largest_batch(shapes)
        built.append(precision)
        return plan

    monkeypatch.setattr(TensorRtPlanBuilder, "_build", remembered)
    monkeypatch.setattr(rtx, "Runtime", gpu_double.Runtime)
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=gpu_double.driver))
    monkeypatch.setitem(sys.modules, "pycuda.driver", gpu_double.driver)
    yield built
    gpu_double.PLANS.clear()
    for name in ("refresher_engines.cuda", "refresher_engines.tensorrt_backend"):
        sys.modules.pop(name, None)
    vars(sys.modules["refresher_engines"]).pop("cuda", None)


def estimator(folder, engine="tensorrt"):
    card = ModelCard.load("age")
    return Compiler(engine, folder).load(
        card.graph("estimator"), lambda: [sample_images.batch(card.frame)]
    )


def test_batches_of_any_size_from_any_thread_and_no_leak(builds, tmp_path):
    gc.collect()
    held, engine = len(gpu_double.MEMORY), estimator(tmp_path)
    crops, sizes = (
        np.tile(sample_images.batch(ModelCard.load("age").frame), (7, 1, 1, 1)),
        [1, 35, 2, 32],
    )
    (expected,) = estimator(tmp_path, "onnxruntime").run(crops)
    with ThreadPoolExecutor(4) as pool:
        for size, (found,) in zip(
            sizes, pool.map(engine.run, [crops[:n] for n in sizes]), strict=True
        ):
            assert np.allclose(found, expected[:size], atol=0.2)
    assert engine.precision == "f16"
    with pytest.raises(EngineError, match="could not take shape"):
        engine.run(crops[:, :, :9])
    del engine
    gc.collect()
    assert len(gpu_double.MEMORY) == held


def test_plans_are_cached_and_rebuilt_when_damaged_or_stale(builds, rtx, tmp_path, monkeypatch):
    for _ in range(2):
        estimator(tmp_path)
    assert builds == ["f16"]
    (plan,) = tmp_path.glob("*.plan")
    plan.write_bytes(plan.read_bytes()[:-9])
    estimator(tmp_path)
    cache.store(plan, b"whole, but TensorRT rejects it")
    estimator(tmp_path)
    monkeypatch.setattr(rtx, "__version__", "1.8.0")
    estimator(tmp_path)
    monkeypatch.setattr(gpu_double.driver, "capability", (8, 6))
    estimator(tmp_path)
    assert builds == ["f16"] * 5


@pytest.mark.parametrize("convert", [lambda graph: b"junk", lambda graph: 1 / 0])
def test_a_failed_half_precision_build_falls_back(builds, tmp_path, monkeypatch, convert):
    monkeypatch.setattr(graphs, "to_half_precision", convert)
    assert estimator(tmp_path).precision == "f32"
    compiler, card = Compiler("onnxruntime", tmp_path), ModelCard.load("age")
    compiler.load(card.graph("estimator"), lambda: [sample_images.batch(card.frame)])
    assert list(compiler.plans(TensorRtPlanBuilder("sm89"))["age/estimator.onnx"]) == ["f32"]


@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
def test_a_card_that_rtx_lacks_takes_tensorrt_11(builds, rtx, tmp_path, monkeypatch):
    """Its builder needs a GPU, so RTX's takes its calls, timing cache and all."""
    monkeypatch.setattr(gpu_double.driver, "capability", (9, 0))
    with pytest.raises(EngineError, match=r"sm89.* not sm90"):
        estimator(tmp_path)
    monkeypatch.setitem(sys.modules, "tensorrt", rtx)
    with pytest.raises(EngineError, match="11 or later"):
        estimator(tmp_path)
    monkeypatch.setattr(rtx, "__version__", "11.4.0")
    assert estimator(tmp_path).precision == "f16"

    (timings,) = tmp_path.glob("*.timings")
    cache.store(timings, b"from the first build")
    next(tmp_path.glob("*.plan")).unlink()
    given, create = [], rtx.IBuilderConfig.create_timing_cache
    monkeypatch.setattr(
        rtx.IBuilderConfig,
        "create_timing_cache",
        lambda config, saved: given.append(saved) or create(config, b""),
    )
    estimator(tmp_path)
    assert given == [b"from the first build"]


def test_full_precision_is_built_without_tf32(rtx, tmp_path, monkeypatch):
    flags, build = [], rtx.Builder.build_serialized_network

    def noting(builder, network, config):
        flags.append(config.get_flag(rtx.BuilderFlag.TF32))
        return build(builder, network, config)

    monkeypatch.setattr(rtx.Builder, "build_serialized_network", noting)
    assert_builds(ModelCard.load("landmarks").graph("refiner"), tmp_path)
    assert flags == [False, False]


def test_a_site_runs_plans_that_were_built_elsewhere(builds, faces, tmp_path, monkeypatch):
    monkeypatch.setenv("REFRESHER_CACHE", str(tmp_path / "workshop"))
    with monkeypatch.context() as no_card:
        no_card.setitem(sys.modules, "pycuda.driver", None)
        plans = report("engines", "build", "--gpu", "sm89", "--method", "residual")["plans"]
    assert list(plans["landmarks/refiner.onnx"]) == ["f32"]
    assert list(plans["residual/generator.onnx"]) == ["f16", "f32"]
    assert all(
        Path(file).stat().st_size > 1000 for made in plans.values() for file in made.values()
    )

    builds.clear()
    on_gpu = Gallery(engine="tensorrt", cache=(tmp_path / "workshop").rename(tmp_path / "site"))
    on_gpu.enroll([Entry("a", faces["a"])])
    assert on_gpu.run(10).aged == 1 and on_gpu.status().engine == "tensorrt" and builds == []
    on_cpu = Gallery(engine="onnxruntime", cache=tmp_path / "site")
    assert (
        identify_person_id(on_cpu, faces["a2"]) == "a" and on_cpu.identify(faces["a"]).score > 0.999
    )
    from refresher_engines import cuda

    assert cuda.self_test() == "Double (sm_89)"


def test_an_architecture_that_cannot_be_built_for_is_named(rtx, monkeypatch):
    assert "not sm90" in invoke("engines", "build", "--gpu", "sm90").stderr
    monkeypatch.delitem(sys.modules, "tensorrt_rtx")
    assert "needs the [tensorrt-rtx] extra" in invoke("engines", "build", "--gpu", "sm89").stderr


@pytest.mark.shared
def test_every_shipped_model_and_test_pack_builds_in_both_precisions(rtx, tmp_path):
    packs = [
        path
        for path in (SHARED / "packs").glob("*/*.onnx")
        if path.stem not in ("2d68det", "genderage")
    ]
    assert len(packs) == 6
    for model in (*model_cards.SHIPPED.glob("*/*.onnx"), *packs):
        is_detector = len(signature(model)[1]) >= 9
        assert_builds(model, tmp_path, 160 if is_detector else None)


# What each of our variables holds.
CLASSES = {
    "trt": "", "builder": "Builder", "network": "INetworkDefinition", "parser": "OnnxParser",
    "config": "IBuilderConfig", "profile": "IOptimizationProfile", "timings": "ITimingCache",
    "_runtime": "Runtime", "engine": "ICudaEngine", "context": "IExecutionContext",
    "MemoryPoolType": "MemoryPoolType", "BuilderFlag": "BuilderFlag", "Logger": "Logger",
}  # fmt: skip
# Prints the docstring of each name given, or null if TensorRT has no such name.
INSPECT = """
import json, sys, tensorrt_bindings as trt
found = [getattr(getattr(trt, owner, trt), name, None) for owner, name, _ in json.load(sys.stdin)]
print(json.dumps([None if each is None else each.__doc__ or "" for each in found]))
"""


def names_used():
    """Each of TensorRT's names in our source, with its class and, for a method, its arguments."""
    for module in (ROOT / "engines/refresher_engines").glob("tensorrt_*.py"):
        nodes = list(ast.walk(ast.parse(module.read_text())))
        counts = {node.func: len(node.args) for node in nodes if isinstance(node, ast.Call)}
        for node in (node for node in nodes if isinstance(node, ast.Attribute)):
            owner = CLASSES.get(ast.unparse(node.value).split(".")[-1])
            if owner is not None:
                yield owner, node.attr, counts.get(node) if owner else None


def assert_documented(used, documents):
    assert len(used) > 30
    for (owner, name, count), document in zip(used, documents, strict=True):
        assert document is not None, f"{owner}.{name} does not exist"
        if count is not None:
            overloads = re.findall(rf"{name}\(self: (.*)\) ->", document)
            given = [(text.count(": "), text.count(" = ")) for text in overloads]
            assert any(total - optional <= count <= total for total, optional in given), (
                owner,
                name,
            )


def test_every_name_and_signature_is_in_both_editions(rtx, tmp_path):
    used = sorted(set(names_used()), key=str)
    found = [getattr(getattr(rtx, owner, rtx), name, None) for owner, name, _ in used]
    assert_documented(used, [None if each is None else each.__doc__ or "" for each in found])

    install = [
        "pip",
        "install",
        "--no-deps",
        "--only-binary=:all:",
        "tensorrt-cu12-bindings==11.4.*",
    ]
    subprocess.run([sys.executable, "-m", *install, "--target", tmp_path], check=True)
    # The bindings import without a GPU once placeholders provide the symbols they link to.
    (extension,) = (tmp_path / "tensorrt_bindings").glob("tensorrt*.so")
    undefined = subprocess.check_output(["nm", "-Du", extension], text=True)
    symbols = re.findall(
        r"U (\w*(?:[iI]nfer|NvOnnx|[pP]lugin|getLogger)\w*)$", undefined, re.MULTILINE
    )
    (tmp_path / "stub.c").write_text(
        "".join(f"int {name}(void) {{ return 0; }}\n" for name in symbols)
    )
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        subprocess.run(
            ["cc", "-shared", "-fPIC", "stub.c", "-o", f"lib{library}.so.11"], check=True
        )
    used = [each for each in used if "compute_capabilit" not in each[1]]
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", INSPECT], input=json.dumps(used).encode(), env=environment
    )
    assert_documented(used, json.loads(printed))
