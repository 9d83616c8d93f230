"""Write a job's networks as ONNX with a model card, and check them against PyTorch."""

import copy
import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from refresher.errors import RefresherError
from refresher.vision import model_cards
from refresher_engines.cache import sha256
from refresher_engines.onnxruntime_backend import OnnxRuntimeEngine
from refresher_trainer.checkpoints import Progress
from refresher_trainer.training_task import Job

MAX_RELATIVE_ERROR = 0.01
HALVE_FROM_VALUES = 1024


def export(job: Job, progress: dict[str, Progress], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        product = job.eval().product()
    errors = {
        name: export_graph(network, inputs, out / f"{name}.onnx")
        for name, (network, inputs) in product.graphs.items()
    }
    described = job.faces.description
    card = {
        "format": model_cards.FORMAT,
        "method": product.method,
        "frame": asdict(product.frame),
        "files": {name: sha256(out / f"{name}.onnx") for name in product.graphs},
        "use": product.use,
        "data": {
            "credit": described["credit"],
            "faces": len(job.faces),
            "landmarks_model_labelled_by": list(
                filter(None, [described["detector"], described["contour_model"]])
            ),
            **product.data_notes,
        },
        "training": {
            "recipe": asdict(job.recipe),
            "steps": sum(stage.steps for stage in progress.values()),
            "minutes": round(sum(stage.seconds for stage in progress.values()) / 60, 1),
            "device": job.device.type,
            "pretrained": product.pretrained,
        },
        "relative_error_against_pytorch": errors,
    }
    (out / model_cards.CARD_FILE).write_text(json.dumps(card, indent=2) + "\n")


def export_graph(network: nn.Module, inputs: tuple[Tensor, ...], path: Path) -> float:
    """Write one network with a free batch axis. Returns its relative error on `inputs`."""
    network = copy.deepcopy(network).cpu().eval()
    inputs = tuple(tensor.cpu().contiguous() for tensor in inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        shapes = [{0: torch.export.Dim.DYNAMIC}] * len(inputs)
        program = torch.onnx.export(network, inputs, dynamic_shapes=shapes, verbose=False)
    assert program is not None
    model = program.model_proto
    _store_weights_as_float16(model.graph)
    # The exporter records stack traces, which hold this machine's paths.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    onnx.save(model, path)

    with torch.no_grad():
        expected = network(*inputs)
    outputs = OnnxRuntimeEngine(path).run(*(tensor.numpy() for tensor in inputs))
    error = max(
        np.linalg.norm(ours - theirs.numpy()) / (np.linalg.norm(theirs.numpy()) + 1e-3)
        for ours, theirs in zip(
            outputs, [expected] if isinstance(expected, Tensor) else expected, strict=True
        )
    )
    if not error < MAX_RELATIVE_ERROR:
        raise RefresherError(f"{path} differs from PyTorch by {error:.1%}; do not use it")
    return round(float(error), 6)


def _store_weights_as_float16(graph: onnx.GraphProto) -> None:
    """Halve the file. Engines cast the weights back when they prepare the graph."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= HALVE_FROM_VALUES:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
