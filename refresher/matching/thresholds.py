"""How high a score must be, for a gallery in a given state."""

import math

from refresher.errors import Uncalibrated
from refresher.matching import impostor_distribution
from refresher.matching.score_normalisation import built_in, space_of
from refresher.reports import Thresholds
from refresher.settings import Settings
from refresher.store.transactions import Row

MIN_PEOPLE = 50
"""A smaller gallery has too few different-person pairs to calibrate itself."""
OUTGROWN_FROM = 0.56
"""Above this identify threshold, the packs measured miss a sixth to a third of genuine attempts."""
UNCALIBRATED_LIKENESS = 0.4
STRONG_MATCH_FMR = 1e-5
"""A match at this 1:1 false match rate can confirm a provisional template, or support a merge."""
TRUST_FMR = 1e-6
"""A capture that matches at this rate is trusted without any further evidence."""
UNCALIBRATED_SCORE_PER_DECADE = 0.07
"""The measured packs' thresholds rise by about this much for each tenfold fall in the FMR."""
OTHER_FACE_FRACTION = 0.5
"""A clear photo that scores under this fraction of the 1:1 threshold is of a different person."""
OTHER_PERSON_FPIR = 0.01
"""The fraction of new photos that may, by chance, be taken for those of another enrolled person."""
LOOK_ALIKE_FACTOR = 2.2
"""Look-alikes may pass at this many times the set rate. Three is promised."""
UNMEASURED_LOOK_ALIKES = 16
"""How many times as often they pass with no handicaps, in the packs that have been measured."""


class ThresholdPolicy:
    def __init__(self, state: Row, settings: Settings) -> None:
        self.space = space_of(state)
        self._settings = settings
        self._own = (state.calibration or {}).get("curves")
        known = built_in(state.model)
        own_centre = self.space.centre != tuple(known.get("centre", ()))
        self._built_in = known.get("curve_with_own_centre" if own_centre else "curve")
        self._look_alikes = known.get("look_alike_curve")

    def identify(self, people: int, real_templates: int) -> float:
        settings = self._settings
        chances = people if self._own else real_templates
        return settings.identify_threshold or self._at("all", settings.identify_rate, chances)

    def in_group(
        self, members: int, theirs: impostor_distribution.Curve, people: int, real_templates: int
    ) -> float:
        """For a search of only some of the gallery's people, whose own curve is `theirs`."""
        settings, chances = self._settings, -(-members * real_templates // max(people, 1))
        if settings.identify_threshold:
            return settings.identify_threshold
        rate, curve = settings.identify_rate, theirs or self._built_in
        return max(
            self.identify(members, chances),
            self._for_look_alikes("all", rate, 1),
            impostor_distribution.threshold(curve, rate, members) if curve else 0,
        )

    def verify(self, real_templates: int = 1) -> float:
        """For a person who has this many real photos."""
        return self._one_to_one("all", 1 if self._own else real_templates)

    def verify_on_originals(self) -> float:
        """The 1:1 threshold as it would be if nothing had been aged or learned."""
        return self._one_to_one("originals", 1)

    def same_person(self) -> float:
        """The score above which a new photo is taken to show the person already enrolled."""
        try:
            return self.verify_on_originals()
        except Uncalibrated:
            return UNCALIBRATED_LIKENESS

    def get_strong_match_threshold(self) -> float:
        return self._get_stricter_threshold(STRONG_MATCH_FMR)

    def get_trust_threshold(self) -> float:
        return self._get_stricter_threshold(TRUST_FMR)

    def _get_stricter_threshold(self, fmr: float) -> float:
        """Return the 1:1 threshold for `fmr`, or the ordinary one if that is higher."""
        try:
            threshold = self._for_look_alikes("originals", fmr, 1)
        except Uncalibrated:
            decades = math.log10(self._settings.verify_rate / fmr)
            threshold = self.same_person() + UNCALIBRATED_SCORE_PER_DECADE * decades
        return max(threshold, self.same_person())

    def get_other_person_threshold(self, person_count: int) -> float:
        """Return the score at which a face is taken for that of one of `person_count` people."""
        try:
            calibrated = self._at("all", OTHER_PERSON_FPIR, person_count)
        except Uncalibrated:
            return self._settings.identify_threshold or self.get_strong_match_threshold()
        return max(calibrated, self._for_look_alikes("all", self._settings.verify_rate, 1))

    def thresholds(self, people: int, real_templates: int) -> Thresholds:
        identify = self.identify(people, real_templates)
        explicit = self._settings.identify_threshold or self._settings.verify_threshold
        basis = "explicit" if explicit else "gallery" if self._own else "built_in"
        outgrown = basis == "gallery" and identify > OUTGROWN_FROM
        return Thresholds(identify, self.verify(), basis, outgrown)

    def _one_to_one(self, which: str, chances: int) -> float:
        settings = self._settings
        return settings.verify_threshold or self._for_look_alikes(
            which, settings.verify_rate, chances
        )

    def _for_look_alikes(self, which: str, rate: float, chances: int) -> float:
        """Someone who uses another's badge is likely to choose a person whom they resemble."""
        allowed = min(LOOK_ALIKE_FACTOR * rate, 0.5)
        if not self._look_alikes:
            return self._at(which, allowed / UNMEASURED_LOOK_ALIKES, chances)
        overall = self._at(which, rate, chances)
        # As much higher as aged and learned templates have made it for everyone.
        raised = overall - self._at("originals", rate, 1)
        return round(
            max(overall, impostor_distribution.threshold(self._look_alikes, allowed) + raised), 4
        )

    def _at(self, which: str, rate: float, chances: int) -> float:
        if curve := self._own[which] if self._own else self._built_in:
            return impostor_distribution.threshold(curve, rate, chances)
        raise Uncalibrated(
            f"this pack has no built-in calibration, and a gallery needs {MIN_PEOPLE} people to "
            "calibrate itself; set identify_threshold and verify_threshold"
        )
