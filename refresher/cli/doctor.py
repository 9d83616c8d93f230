"""Try each part of the product on this machine, and say which work."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions
from importlib.util import find_spec

import faiss
import numpy as np

from refresher import model_loader
from refresher.aging.methods import DEFAULT_METHOD, METHODS
from refresher.errors import RefresherError, Refused, is_expected
from refresher.gallery import Gallery
from refresher.integration.source import Source
from refresher.matching import gpu
from refresher.matching.index import Index
from refresher.matching.score_normalisation import PLAIN
from refresher.model_loader import AgingJob, Models
from refresher.settings import Settings
from refresher.store.template_batch import TemplateBatch
from refresher.vision import sample_images
from refresher_engines import tensorrt_plans

OK, ABSENT, FAILED = "ok", "absent", "FAILED"
# Each family's packages install the same files, so more than one leaves a broken mixture.
FAMILIES = {
    "FAISS": r"faiss-(cpu|gpu.*)",
    "ONNX Runtime": r"onnxruntime(-gpu|-openvino|-directml)?",
    "OpenCV": r"opencv(-contrib)?-python(-headless)?",
}


@dataclass(frozen=True)
class Check:
    name: str
    result: str
    detail: str


class _ComponentUnavailableError(Exception):
    """Something optional is not installed or configured."""


def examine(settings: Settings) -> list[Check]:
    def method(name: str | None) -> str:
        with Gallery.of(settings) as gallery:
            return _check_method(gallery.models(), name)

    checks: dict[str, Callable[[], str]] = {
        "packages": lambda: check_packages(each.name for each in distributions()),
        "engine": lambda: (
            model_loader.compiler_for(settings.engine, settings.cache).backend.fingerprint
        ),
        "pack": partial(method, None),
        **{name: partial(method, name) for name in METHODS},
        "FAISS": check_faiss,
        "PyCUDA": check_pycuda,
        "TensorRT": partial(check_tensorrt, settings),
        "gallery": lambda: _check_gallery(Gallery.of(settings)),
        "source": partial(_check_source, settings),
        "training": _check_training,
    }
    results = []
    for name, check in checks.items():
        try:
            results.append(Check(name, OK, check()))
        except _ComponentUnavailableError as absence:
            results.append(Check(name, ABSENT, str(absence)))
        except Exception as error:
            if not (is_expected(error) or isinstance(error, ImportError)):
                raise
            results.append(Check(name, FAILED, " ".join(str(error).split())))
    return results


def check_packages(installed: Iterable[str]) -> str:
    names = sorted({re.sub(r"[-_.]+", "-", name).lower() for name in installed})
    clashes = [
        f"{family} is installed more than once ({', '.join(found)}); remove all, then install one"
        for family, pattern in FAMILIES.items()
        if len(found := [name for name in names if re.fullmatch(pattern, name)]) > 1
    ]
    # NVIDIA's CUDA 13 runtime package has no version in its name.
    versions = {match[1] for name in names if (match := re.search(r"-cu(1\d)\b", name))}
    versions |= {"13"} if "nvidia-cuda-runtime" in names else set()
    if len(versions) > 1:
        clashes.append(f"packages for CUDA {' and '.join(sorted(versions))} are mixed; keep one")
    if clashes:
        raise RefresherError("; ".join(clashes))
    return "no clashes"


def check_faiss() -> str:
    vectors = np.random.default_rng(0).normal(size=(100, 128)).astype(np.float32)
    index = Index(PLAIN)
    index.on_gpu = gpu.is_usable()
    index.add([TemplateBatch.of_originals(vectors)])
    index.remove([0])
    if [next(iter(found)) for found in index.nearest(vectors[1:], 1)] != list(range(1, 100)):
        raise RefresherError("a search returned the wrong rows")
    return f"{faiss.__version__}, on the {'GPU' if index.on_gpu else 'CPU'}"


def check_pycuda() -> str:
    if not find_spec("pycuda"):
        raise _ComponentUnavailableError("not installed")
    from refresher_engines import cuda

    return cuda.self_test()


def check_tensorrt(settings: Settings) -> str:
    if not tensorrt_plans.is_installed():
        raise _ComponentUnavailableError("not installed")
    return _check_method(
        model_loader.load(settings.model_copy(update={"engine": "tensorrt"})), DEFAULT_METHOD
    )


def _check_method(loaded: Models, method: str | None) -> str:
    (found,) = loaded.analyse([sample_images.path(sample_images.ASTRONAUT)])
    if isinstance(found, Refused):
        raise found
    if not method:
        return loaded.pack.name
    (aged,) = loaded.age(model_loader.method_card(method), [AgingJob(found.template.face, 25, 30)])
    if isinstance(aged, Refused):
        raise aged
    return (
        f"aged a sample face by 30 years, keeping cosine {aged.vector @ found.template.vector:.2f}"
    )


def _check_gallery(gallery: Gallery) -> str:
    with gallery:
        if not gallery.exists():
            raise _ComponentUnavailableError(f"none yet at {gallery.location}")
        gallery.check_pack()
        return f"{gallery.status(0).people} people at {gallery.location}"


def _check_source(settings: Settings) -> str:
    if not settings.source:
        raise _ComponentUnavailableError("no [source] section")
    return f"{len(Source(settings).glance(at_photos=False))} rows"


def _check_training() -> str:
    if not find_spec("torch"):
        raise _ComponentUnavailableError("install the [train] extra")
    return "PyTorch is installed"
