"""Many tests embed the same research photos. The real models do it once, for all test processes."""

import hashlib
import os
import pickle
import threading
from functools import cache

import numpy as np

from refresher.model_loader import Models
from refresher.vision import image_io
from refresher.vision.recognition import Recogniser


def remember(patch, folder):
    def recall(asked, items, as_bytes, work):
        """`work` is given the items that have not been asked this before."""
        files = [folder / hashlib.sha1(repr(asked).encode() + as_bytes(each)).hexdigest() for each in items]  # fmt: skip
        new = {file: each for file, each in zip(files, items, strict=True) if not file.exists()}
        for file, result in zip(new, work(list(new.values())) if new else [], strict=True):
            draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
            draft.write_bytes(pickle.dumps(result))
            draft.replace(file)
        return [pickle.loads(file.read_bytes()) for file in files]

    def of_photos(method):
        def remembered(self, sources, **options):
            asked = method.__name__, self.pack.name, [*filter(None, options.values())]
            return recall(asked, sources, image_io.read, lambda new: method(self, new, **options))

        return remembered

    def age(self, card, jobs, real=Models.age):
        asked = "age", self.pack.name, card.version
        return recall(asked, jobs, pickle.dumps, lambda new: real(self, card, new))

    real_run = Recogniser._run
    identity = cache(lambda self: real_run(self, np.zeros((1, 3, 112, 112), "f")).tobytes())

    def run(self, crops):
        """A photo that is enrolled, seen at a door and learned has the same crop each time."""
        return np.array(
            recall(
                identity(self), crops, np.ndarray.tobytes, lambda new: real_run(self, np.array(new))
            )
        )

    for name in ("see", "analyse"):
        patch.setattr(Models, name, of_photos(getattr(Models, name)))
    patch.setattr(Models, "age", age)
    patch.setattr(Recogniser, "_run", run)
