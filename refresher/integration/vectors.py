"""The ways hosts store a vector in a column. Pickles are never loaded."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refresher.errors import Refused
from refresher.vision.recognition import checked_unit
from refresher_engines import Array

SAME_PHOTO = 0.8
"""Two vectors of one photo from one recogniser agree this well, however each was aligned."""


@dataclass(frozen=True)
class HostVector:
    values: Array
    form: str
    """`bytes`, `base64`, `text` (JSON and pgvector) or `array`."""
    number: str = "<f8"

    @property
    def direction(self) -> Array:
        return checked_unit(self.values, None)

    def like(self, direction: Array) -> HostVector:
        """Another vector with the same length and encoding."""
        values = (direction * np.linalg.norm(self.values)).astype(np.float32)
        return HostVector(values, self.form, self.number)

    def encoded(self) -> object:
        raw = self.values.astype(self.number).tobytes()
        if self.form in ("bytes", "base64"):
            return raw if self.form == "bytes" else base64.b64encode(raw).decode()
        return json.dumps(self.values.tolist()) if self.form == "text" else self.values.tolist()


def decode(value: object, size: int) -> HostVector:
    """A column's value as `size` numbers. The number of bytes tells float32 from float64."""
    try:
        if isinstance(value, list):
            vector = HostVector(np.array(value, float), "array")
        elif isinstance(value, str) and value.lstrip().startswith("["):
            vector = HostVector(np.array(json.loads(value), float), "text")
        elif isinstance(value, str | bytes | memoryview):
            raw = base64.b64decode(value) if isinstance(value, str) else bytes(value)
            number = {4 * size: "<f4", 8 * size: "<f8"}[len(raw)]
            form = "base64" if isinstance(value, str) else "bytes"
            vector = HostVector(np.frombuffer(raw, number), form, number)
        else:
            raise TypeError
    except KeyError, TypeError, ValueError:
        raise Refused("bad_vector", f"not {size} numbers in an encoding that we read") from None
    checked_unit(vector.values, size)
    return vector


def agreement(theirs: Sequence[HostVector | Refused], ours: Array) -> float:
    """The best cosine between one person's vectors in the host and their photos embedded by us."""
    usable = [each.direction for each in theirs if isinstance(each, HostVector)]
    return float((np.array(usable) @ ours.T).max()) if usable else 0.0
