"""Who is in each group, and how high strangers score against it. It follows one index."""

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from refresher.matching import calibration, impostor_distribution
from refresher.matching.index import Index
from refresher.matching.score_normalisation import space_of
from refresher.matching.thresholds import MIN_PEOPLE
from refresher.store import active_templates, people
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import ORIGINAL
from refresher.store.transactions import Transaction

SAMPLED_MEMBERS = 2000
GOLDEN = 0x9E3779B1


class Group(NamedTuple):
    members: frozenset[int]
    """Those who can match."""
    curve: impostor_distribution.Curve
    """A department may be more alike than the site is. Empty if it is too small to tell."""
    own: Index | None = None
    """Of the members alone, about their own average face, unless they are very few or many."""


class Groups:
    def __init__(self, tx: Transaction) -> None:
        self._members = defaultdict[str, set[int]](set)
        self._ready: dict[str, Group] = {}
        self._sampled: dict[str, Group] = {}
        self._join(people.grouped(tx))

    def catch_up(self, tx: Transaction, changed: Collection[int]) -> None:
        for members in self._members.values():
            members.difference_update(changed)
        self._join(people.grouped(tx, changed))
        self._ready.clear()
        self._sampled = {k: g for k, g in self._sampled.items() if g.members.isdisjoint(changed)}

    def get(self, tx: Transaction, name: str) -> Group:
        if not (members := self._members.get(name)):
            return Group(frozenset(), [])
        if name not in self._ready:
            self._ready[name] = self._calibrated(tx, name, frozenset(members))
        return self._ready[name]

    def _calibrated(self, tx: Transaction, name: str, members: frozenset[int]) -> Group:
        if len(members) < MIN_PEOPLE:
            return Group(members, [])
        # Scattered, so that it is not just those who were enrolled first.
        sample = frozenset(heapq.nsmallest(SAMPLED_MEMBERS, members, lambda k: k * GOLDEN % 2**32))
        known, is_whole = self._sampled.get(name), sample == members
        if not known or known.members != sample or is_whole != (known.own is not None):
            known = self._sampled[name] = _measured(tx, sample, is_whole=is_whole)
        return known._replace(members=members)

    def _join(self, theirs: dict[int, tuple[str, ...]]) -> None:
        for person, names in theirs.items():
            for name in names:
                self._members[name].add(person)


def _measured(tx: Transaction, sample: frozenset[int], *, is_whole: bool) -> Group:
    stack, space = TemplateBatch.join(active_templates.of_people(tx, sample)), space_of(tx.state)
    if not is_whole:
        return Group(sample, calibration.fit_curve_on_all_kinds(space, stack))
    faces = stack.only(ORIGINAL).one_each().vectors
    own = Index(replace(space, centre=calibration.compute_mean_embedding(faces, space.centre)))
    own.add([stack])
    return Group(sample, calibration.fit_curve_on_all_kinds(own.space, stack), own)
