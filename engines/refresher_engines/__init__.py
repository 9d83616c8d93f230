"""Compile an ONNX graph for this machine and run batches through it."""

import os

# Both runtimes report usage to their makers unless told otherwise before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from refresher_engines.compiler import BACKENDS, Compiler
from refresher_engines.interface import Array, Engine, EngineError
from refresher_engines.signatures import signature

__all__ = ["BACKENDS", "Array", "Compiler", "Engine", "EngineError", "signature"]
