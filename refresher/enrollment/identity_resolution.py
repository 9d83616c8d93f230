"""Decide which submitted photos show an id's holder, and what becomes of the id's templates.

`resolve_identity` runs the steps in order. Each step only compares photos and returns a plan;
`enrollment.py` applies the plan.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from refresher.enrollment.photo_analysis import EnrollmentMode, EnrollmentRequest, PendingPhoto
from refresher.errors import Refused
from refresher.matching.similarity_graph import SimilarityGraph
from refresher.matching.thresholds import ThresholdPolicy
from refresher.store.people import OPERATOR, SOURCE
from refresher.store.template_states import State, get_state
from refresher.store.template_types import (
    BY_OPERATOR,
    LEARNED,
    NO_CONSENT,
    NO_PHOTO,
    ORIGINAL,
    OTHER_FACE,
    REAL,
    REPLACED,
)
from refresher.store.transactions import Row
from refresher.store.vectors import as_blob

NOT_THE_HOLDER = Refused(
    "different_face",
    "it does not match the person enrolled under this id; check the id, then pass --same-person "
    "if it is that person, or --replace if the id has a new holder",
)
SEVERAL_PEOPLE = Refused("different_face", "the photos given for this id show different faces")

Node = str | int
"""A photo in the similarity graph: an original's file digest, or a capture's template key."""


@dataclass(frozen=True)
class IdentityResolution:
    accepted: list[PendingPhoto]
    suspensions: dict[int, str] = field(default_factory=dict)
    """The reason for each template key that is to be suspended."""
    restored_keys: list[int] = field(default_factory=list)
    holder_changed: bool = False
    """The accepted photos show someone other than the person who has had this id."""
    is_unknown_face: bool = False
    """They match none of the id's templates, not even a suspended one."""
    returning_originals: list[Row] = field(default_factory=list)
    """The suspended originals of the accepted face, the most recently suspended last."""


@dataclass(frozen=True)
class _Comparison:
    """One request, and the id's stored templates other than aged ones."""

    request: EnrollmentRequest
    enrolled_by: str
    stored: list[Row]
    graph: SimilarityGraph[Node]

    @property
    def trusted(self) -> set[Node]:
        return _get_nodes(row for row in self.stored if get_state(row) is State.TRUSTED)

    @property
    def submitted_digests(self) -> set[str]:
        return {photo.digest for photo in self.request.photos}

    @property
    def unlisted_originals(self) -> list[Row]:
        """The originals that are not suspended, and that the request does not include."""
        digests = self.submitted_digests
        originals = (row for row in self.stored if row.kind == ORIGINAL and not row.suspended)
        return [row for row in originals if row.digest not in digests]

    @property
    def has_source_photo_changed(self) -> bool:
        unlisted = self.unlisted_originals
        return self.enrolled_by == SOURCE and any(row.added_by != OPERATOR for row in unlisted)


def resolve_identity(
    policy: ThresholdPolicy, request: EnrollmentRequest, stored: list[Row], enrolled_by: str
) -> IdentityResolution:
    """Plan the enrollment of `request`, and reject its photos that show someone else.

    Args:
        policy: Supplies the scores, and the threshold at which two photos match.
        request: An analysed request.
        stored: The id's templates with their embeddings, in any state, apart from aged ones.
        enrolled_by: `OPERATOR` or `SOURCE`.
    """
    photos = _deduplicate_photos(request, stored)
    if not photos or (len(photos) == 1 and not stored):
        return IdentityResolution(photos, is_unknown_face=True)
    comparison = _Comparison(request, enrolled_by, stored, _build_graph(policy, photos, stored))

    candidates = _select_candidates(comparison, photos)
    holder_photos, error = _select_holder_photos(comparison, candidates)
    for photo in photos:
        if photo.digest in candidates - holder_photos:
            request.reject_photo(photo, error)
    accepted = [photo for photo in photos if photo.digest not in candidates - holder_photos]
    if not holder_photos:
        return IdentityResolution(accepted)

    holder_changed = _has_holder_changed(comparison, holder_photos)
    if holder_changed:
        suspensions = _suspend_previous_holder(comparison)
    else:
        suspensions = _suspend_superseded_originals(comparison, holder_photos)
        suspensions |= _suspend_unsupported_captures(comparison, holder_photos, suspensions)
    recognised = _find_recognised(comparison, holder_photos)
    returning_originals = _find_returning_originals(comparison, holder_photos, recognised)
    restored_keys = _select_restored(comparison, recognised, returning_originals)
    return IdentityResolution(
        accepted, suspensions, restored_keys, holder_changed, not recognised, returning_originals
    )


def _deduplicate_photos(request: EnrollmentRequest, stored: list[Row]) -> list[PendingPhoto]:
    """Return the first copy of each photo that has either been analysed or is already stored."""
    stored_nodes = _get_nodes(stored)
    photos: dict[str, PendingPhoto] = {}
    for photo in request.photos:
        if photo.analysis or photo.digest in stored_nodes:
            photos.setdefault(photo.digest, photo)
    return list(photos.values())


def _build_graph(
    policy: ThresholdPolicy, photos: list[PendingPhoto], stored: list[Row]
) -> SimilarityGraph[Node]:
    rows: dict[Node, Any] = {_get_node(row): row for row in stored}
    for photo in photos:
        if analysis := photo.analysis:
            embedding = as_blob(analysis.template.vector)
            rows.setdefault(photo.digest, (0, ORIGINAL, analysis.quality.grade, embedding))
    graph = SimilarityGraph(policy.space, policy.same_person(), rows)
    # An operator's --same-person links a photo to the originals that it is, or was, in use with.
    originals = [row for row in stored if row.kind == ORIGINAL and not row.unfit]
    for confirmed in (row for row in originals if row.basis == BY_OPERATOR):
        peers = (row for row in originals if row.suspended_at == confirmed.suspended_at)
        graph.add_edges(confirmed.digest, _get_nodes(peers))
    return graph


def _select_candidates(comparison: _Comparison, photos: list[PendingPhoto]) -> set[Node]:
    """Return the submitted photos that are evidence of who holds the id.

    A photo that is stored as excluded is not, unless the source has just switched back to it.
    """
    submitted: set[Node] = {photo.digest for photo in photos}
    if comparison.request.mode is EnrollmentMode.SAME_PERSON:
        return submitted
    usable = submitted - _get_nodes(row for row in comparison.stored if row.unfit)
    return submitted if not usable and comparison.has_source_photo_changed else usable


def _select_holder_photos(
    comparison: _Comparison, candidates: set[Node]
) -> tuple[set[Node], Refused]:
    """Return the `candidates` that show the id's holder, and the error for the others."""
    mode, graph = comparison.request.mode, comparison.graph
    if mode is EnrollmentMode.SAME_PERSON:
        return candidates, NOT_THE_HOLDER
    matching = graph.find_connected(comparison.trusted, candidates)
    if comparison.trusted and mode is EnrollmentMode.ADD:
        return matching, NOT_THE_HOLDER
    if matching:
        return matching, SEVERAL_PEOPLE
    components = (graph.find_connected([node], candidates) for node in candidates)
    largest = max(components, key=len, default=set[Node]())
    is_majority = 2 * len(largest) > len(candidates)
    return largest if is_majority else set(), SEVERAL_PEOPLE


def _has_holder_changed(comparison: _Comparison, holder_photos: set[Node]) -> bool:
    """Compare with the trusted templates, or else with those suspended when the photo was lost."""
    if comparison.request.mode is EnrollmentMode.SAME_PERSON:
        return False
    real = (row for row in comparison.stored if row.kind in REAL and not row.unfit)
    previous = comparison.trusted or _get_nodes(row for row in real if row.suspended == NO_PHOTO)
    return bool(previous) and not comparison.graph.find_connected(holder_photos, previous)


def _suspend_previous_holder(comparison: _Comparison) -> dict[int, str]:
    digests = comparison.submitted_digests
    return {
        row.id: REPLACED if row.unfit else OTHER_FACE
        for row in comparison.stored
        if row.suspended in (None, NO_CONSENT, NO_PHOTO) and _get_node(row) not in digests
    }


def _suspend_superseded_originals(
    comparison: _Comparison, holder_photos: set[Node]
) -> dict[int, str]:
    """Return the reason for suspending each original that the holder's new photos supersede."""
    request, trusted = comparison.request, comparison.trusted
    if request.mode is EnrollmentMode.SAME_PERSON:
        return {}
    new_photos = [photo for photo in request.photos if photo.digest in holder_photos - trusted]
    rewritten_paths = {photo.path_hash for photo in new_photos} - {None}
    same_face = comparison.graph.find_connected(holder_photos, trusted)
    is_replacing = request.mode is EnrollmentMode.REPLACE

    suspensions = {}
    for row in comparison.unlisted_originals:
        if row.unfit:
            suspensions[row.id] = REPLACED
        elif is_replacing and new_photos and row.digest not in same_face:
            suspensions[row.id] = OTHER_FACE
        elif row.place in rewritten_paths or _is_replaced(comparison, row, new_photos):
            suspensions[row.id] = REPLACED
    return suspensions


def _is_replaced(comparison: _Comparison, original: Row, new_photos: list[PendingPhoto]) -> bool:
    """Return whether the request replaces an `original` of the same face that it does not list."""
    request = comparison.request
    if request.mode is not EnrollmentMode.REPLACE or request.rejected:
        return False
    if comparison.enrolled_by == OPERATOR or original.added_by != OPERATOR:
        return True
    # An operator's photo lasts until the source's own changes, and a confirmed one beyond that.
    is_confirmed = original.basis == BY_OPERATOR
    return bool(new_photos) and comparison.has_source_photo_changed and not is_confirmed


def _suspend_unsupported_captures(
    comparison: _Comparison, holder_photos: set[Node], suspended_originals: dict[int, str]
) -> dict[int, str]:
    """Once an original is suspended, so is each capture that matches nothing that remains."""
    if not suspended_originals:
        return {}
    remaining = [
        row
        for row in comparison.stored
        if row.suspended in (None, NO_CONSENT) and row.id not in suspended_originals
    ]
    originals = holder_photos | _get_nodes(row for row in remaining if row.kind == ORIGINAL)
    learned = _get_nodes(row for row in remaining if row.kind == LEARNED and not row.unfit)
    same_face = comparison.graph.find_connected(originals, originals | learned)
    supported = comparison.graph.find_adjacent(same_face)
    captures = (row for row in remaining if row.kind != ORIGINAL)
    return {row.id: OTHER_FACE for row in captures if row.id not in supported}


def _find_recognised(comparison: _Comparison, holder_photos: set[Node]) -> set[Node]:
    """Return the id's real templates of the holder's face, including those that could return."""
    eligible = (
        row
        for row in comparison.stored
        if row.kind in REAL and not row.unfit
        if row.kind == ORIGINAL or row.suspended in (None, NO_CONSENT, OTHER_FACE, NO_PHOTO)
    )
    return comparison.graph.find_connected(holder_photos, _get_nodes(eligible))


def _find_returning_originals(
    comparison: _Comparison, holder_photos: set[Node], recognised: set[Node]
) -> list[Row]:
    """Return the suspended originals that a new or resubmitted photo shows to be the holder's."""
    if holder_photos <= comparison.trusted:
        return []
    originals = (
        row
        for row in comparison.stored
        if row.kind == ORIGINAL and row.suspended
        if row.digest in holder_photos or (row.digest in recognised and row.suspended != REPLACED)
    )
    return sorted(originals, key=lambda row: row.suspended_at)


def _select_restored(
    comparison: _Comparison, recognised: set[Node], returning_originals: list[Row]
) -> list[int]:
    """Restore the resubmitted originals, and what was suspended together with the holder's face.

    An original that the source supplied returns only if the source lists it again.
    """
    digests = comparison.submitted_digests
    suspension_times = {row.suspended_at for row in returning_originals}
    restored_keys = []
    for row in (row for row in comparison.stored if row.suspended):
        if _get_node(row) in digests:
            restored_keys.append(row.id)
        elif returning_originals and row.suspended in (OTHER_FACE, NO_PHOTO):
            is_holders = _get_node(row) in recognised or row.suspended_at in suspension_times
            if is_holders and (row.kind != ORIGINAL or row.added_by == OPERATOR):
                restored_keys.append(row.id)
    return restored_keys


def _get_node(row: Row) -> Node:
    node: Node = row.digest if row.kind == ORIGINAL else row.id
    return node


def _get_nodes(rows: Iterable[Row]) -> set[Node]:
    return set(map(_get_node, rows))
