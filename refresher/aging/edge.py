"""Edge-map aging: age the face's edges, then draw it again from them and its identity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refresher.aging import edge_maps, image_filters
from refresher.aging.auxiliary_models import AuxiliaryModels
from refresher.aging.compositing import as_crops, light_gained, repaint
from refresher.aging.edit_masks import EditMasks
from refresher.errors import Refused
from refresher.vision import sample_images
from refresher.vision.alignment import move, planes
from refresher.vision.face_crops import Face
from refresher.vision.model_cards import ModelCard
from refresher.vision.recognition import unit
from refresher_engines import Array

SHORTEST_GAP = 20
BROADEST = 0.08  # In eye gaps. Edges say nothing of wider shading, so the renderer guesses it.


@dataclass(frozen=True)
class EdgePipelineOutputs:
    """Each is a batch of pictures, as planes from 0 to 255."""

    crops: Array
    edges: Array
    aged_edges: Array
    drawn: Array


class EdgeAgingMethod:
    def __init__(self, card: ModelCard, toolkit: AuxiliaryModels) -> None:
        compiler, use = toolkit.compiler, card.use
        self.frame, self._use = card.frame, use
        self._contours, self._heads = toolkit.contours, toolkit.heads
        optional = use.get("draws_without_identity", False)
        self._recogniser = toolkit.recogniser_for(**use["recogniser"], optional=optional)
        young, old = use["group_ages"]
        self._jump = old - young

        def probe(*, for_renderer: bool = False) -> list[Array]:
            faces = [Face(*sample) for sample in sample_images.faces()]
            _, edges = self._trace(faces, self._contours.find(faces), np.zeros(len(faces)))
            if for_renderer:
                return [edge_maps.renderer_input(edges, self._identities(faces))]
            return [edges]

        self._renderer = compiler.load(card.graph("renderer"), lambda: probe(for_renderer=True))
        self._translators = {
            hop: compiler.load(card.graph(hop), probe) for hop in card.files if hop != "renderer"
        }

    def check(self, age: float, years: int) -> None:
        if 0 < abs(years) < SHORTEST_GAP:
            raise Refused(
                "unsupported_gap",
                f"edge makes one jump of about {self._jump:.0f} years, and cannot make one "
                f"under {SHORTEST_GAP}",
            )

    def age(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        heads, identities = self._heads.find(faces), self._identities(faces)
        stages = self._stages(faces, np.array([h.contour for h in heads]), identities, years)
        # The renderer errs alike with and without the new edges, so its error cancels.
        gained = light_gained(self._draw(stages.edges, identities), stages.drawn)
        depths = self._use.get("gain", 1) * np.minimum(np.abs(years) / self._jump, 1)
        aged = []
        for head, light, depth in zip(heads, gained, depths.tolist(), strict=True):
            flesh = EditMasks(head, self.frame)
            where = flesh.colourable() * image_filters.bare(flesh.contour, light.shape)
            aged.append(repaint(head.face, self.frame, depth * light, where, BROADEST))
        return aged

    def raw(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        return as_crops(self.stages(faces, years).drawn, self.frame)

    def stages(self, faces: Sequence[Face], years: Array) -> EdgePipelineOutputs:
        """The paper's pipeline: the whole jump either way, or for no years, a plain redrawing."""
        return self._stages(faces, self._contours.find(faces), self._identities(faces), years)

    def _stages(
        self, faces: Sequence[Face], contours: Array, identities: Array, years: Array
    ) -> EdgePipelineOutputs:
        crops, edges = self._trace(faces, contours, years)
        aged = edges.copy()
        for hop, rows in (("AB", years > 0), ("BA", years < 0)):
            if hop in self._translators and rows.any():
                aged[rows] = 255 * (self._translators[hop].run(edges[rows])[0] > 127.5)
        if "identity_shift" in self._use:  # Cards of 0.1.0 age the vector too.
            identities = unit(identities + np.outer(np.sign(years), self._use["identity_shift"]))
        return EdgePipelineOutputs(crops, edges, aged, self._draw(aged, identities))

    def _trace(self, faces: Sequence[Face], contours: Array, years: Array) -> tuple[Array, Array]:
        """The faces' crops, and their edge maps in the colour of the group that they leave."""
        crops, edges = [], []
        for face, contour, gap in zip(faces, contours, years, strict=True):
            crops.append(self.frame.cut(face.image, face.points))
            contour = move(contour, self.frame.matrix(face.points))
            colour = self._use["colours"][int(gap < 0)]
            edges.append(edge_maps.edge_map(crops[-1], contour, self._use["canny"], colour))
        return planes(crops), planes(edges)

    def _identities(self, faces: Sequence[Face]) -> Array:
        if self._recogniser is None:
            return np.zeros((len(faces), 1))
        vectors = self._recogniser.embed(faces)
        direction = self._use.get("age_direction", np.zeros(vectors.shape[1]))
        return edge_maps.without(vectors, np.array(direction))

    def _draw(self, edges: Array, identities: Array) -> Array:
        return self._renderer.run(edge_maps.renderer_input(edges, identities))[0]


METHOD = EdgeAgingMethod
