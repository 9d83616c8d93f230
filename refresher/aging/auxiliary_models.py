"""What an aging method may use besides its own weights, each loaded when first asked for."""

from collections.abc import Callable
from functools import cached_property

from refresher.aging.wrinkle_atlas import Atlas
from refresher.vision.dense_landmarks import LandmarkDetector
from refresher.vision.face_parsing import FaceParser
from refresher.vision.recognition import Recogniser
from refresher_engines import Compiler


class AuxiliaryModels:
    def __init__(
        self, compiler: Compiler, recogniser_for: Callable[..., Recogniser | None]
    ) -> None:
        self.compiler, self.recogniser_for = compiler, recogniser_for

    @cached_property
    def contours(self) -> LandmarkDetector:
        return LandmarkDetector(self.compiler)

    @cached_property
    def heads(self) -> FaceParser:
        return FaceParser(self.contours, self.compiler)

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas(self.compiler)
