"""Search a copy of an index on the GPU. FAISS aborts the whole process on most CUDA errors."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import faiss

from refresher_engines import Array

log = logging.getLogger(__name__)
MAX_RESULTS = 2048
TRIAL_SECONDS = 120
TRIAL = """
import faiss, numpy
index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), 0, faiss.IndexFlatIP(8))
index.add(rows := numpy.eye(8, dtype="f"))
assert index.search(rows, 1)[1].ravel().tolist() == list(range(8))
"""
_lock = threading.Lock()  # The resources are not thread-safe, even to search.


def is_built_in() -> bool:
    return hasattr(faiss, "StandardGpuResources")


def is_usable(engine_is_on_gpu: Callable[[], bool] = lambda: True) -> bool:
    """The slower questions come last."""
    return is_built_in() and engine_is_on_gpu() and works()


@cache
def works() -> bool:
    """Found out in a process that may die."""
    try:
        command = [sys.executable, "-c", TRIAL]
        subprocess.run(command, check=True, capture_output=True, timeout=TRIAL_SECONDS)
    except subprocess.SubprocessError:
        log.warning("FAISS cannot use this GPU, so it searches on the CPU")
        return False
    return True


class GpuIndexReplica:
    """A GPU index cannot drop rows, so it is made again after each change."""

    def __init__(self, index: Any) -> None:
        with _lock:
            self._index = faiss.index_cpu_to_gpu(_resources(), 0, index)

    def search(self, queries: Array, depth: int) -> tuple[Array, Array]:
        with _lock:
            scores, ids = self._index.search(queries, depth)
        return scores, ids


@cache
def _resources() -> Any:
    """Each reserves up to 1.5 GB, and takes a while to."""
    return faiss.StandardGpuResources()
