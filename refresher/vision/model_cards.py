"""Model cards: what `trainer` writes beside its ONNX files, and all we know about them."""

import json
from dataclasses import asdict, dataclass, make_dataclass
from pathlib import Path
from typing import Any

from refresher.errors import RefresherError
from refresher.vision.alignment import CropGeometry
from refresher_engines import cache

SHIPPED = Path(__file__).parents[1] / "weights"
CARD_FILE = "card.json"
FORMAT = 1
# Generations store a card's version, which hashes this repr. Changing it would age everyone again.
_HashedGeometry = make_dataclass("Frame", ["size", "eye_gap", "eye_line"])


class ModelCardError(RefresherError):
    """A folder has no model card that can be read."""


@dataclass(frozen=True)
class ModelCard:
    folder: Path
    method: str
    frame: CropGeometry
    files: dict[str, str]
    """The SHA-256 of each graph, by name."""
    use: dict[str, Any]
    """The method's own settings for running the graphs."""
    drawn_with: tuple[str, ...] = ()
    """Versions of whatever else shapes its pictures."""

    @classmethod
    def load(cls, name_or_folder: str | Path) -> ModelCard:
        shipped = {folder.name: folder for folder in SHIPPED.iterdir()}
        folder = shipped.get(str(name_or_folder)) or Path(name_or_folder).expanduser()
        try:
            card = json.loads((folder / CARD_FILE).read_bytes())
            if card["format"] > FORMAT:
                raise RefresherError(f"{folder} was made by a newer refresher; upgrade this one")
            return cls(
                folder, card["method"], CropGeometry(**card["frame"]), card["files"], card["use"]
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelCardError(f"{folder} is not a folder with a valid {CARD_FILE}") from error

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        # A worker has the shipped weights in a folder of its own; their hashes still have to match.
        where = self.folder.name if self.folder.parent == SHIPPED else self.folder.absolute()
        return _elsewhere, (where, self.method, self.frame, self.files, self.use, self.drawn_with)

    @property
    def version(self) -> str:
        """Changes whenever the model's output could."""
        geometry = _HashedGeometry(**asdict(self.frame))
        return f"{self.method}-{cache.key(self.files, geometry, self.use, *self.drawn_with)[:12]}"

    def graph(self, name: str) -> Path:
        path = self.folder / f"{name}.onnx"
        if not path.is_file() or cache.sha256(path) != self.files.get(name):
            raise RefresherError(f"{path} is missing or does not match its model card")
        return path


def _elsewhere(where: str | Path, *facts: Any) -> ModelCard:
    return ModelCard(SHIPPED / where, *facts)
