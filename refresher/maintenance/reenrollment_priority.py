"""Who most needs a new photo."""

from datetime import datetime

import numpy as np

from refresher.reports import Page, ReenrollmentCandidate
from refresher.store import access_log, people, sync_state, template_exclusions
from refresher.store.person_stats_cache import UNKNOWN
from refresher.store.transactions import Transaction
from refresher_engines import Array

OLD_PHOTO_YEARS = 5
UNUSABLE = "unusable"
URGENCY = (access_log.FAILING, UNUSABLE, access_log.SLIDING, "minor", "old_photo", "no_date")


def most_urgent(
    tx: Transaction, census: Array, since: datetime, part: slice
) -> Page[ReenrollmentCandidate]:
    """In order of `URGENCY`, then of their photo's age, and then of enrollment."""
    unusable = {each.person_id: each.reason for each in sync_state.shut_out(tx)}
    lacking = np.flatnonzero(census["active"] & (census["original"] == 0))
    unusable |= template_exclusions.without_usable_original(tx, lacking.tolist())

    years, ranks = census["photo_years"], np.full(len(census), -1)
    ranks[years == UNKNOWN] = URGENCY.index("no_date")
    ranks[years >= OLD_PHOTO_YEARS] = URGENCY.index("old_photo")
    ranks[census["minor"]] = URGENCY.index("minor")
    for trend in access_log.in_trouble(tx, since):
        ranks[trend.person] = URGENCY.index(trend.trouble)
    ranks[~census["can_match"]] = -1
    ranks[[person.id for person in people.by_id(tx, unusable).values()]] = -1

    keys = np.flatnonzero(ranks >= 0)
    ordered: list[int | str] = keys[np.lexsort((-years[keys], ranks[keys]))].tolist()
    place = int((ranks == 0).sum())
    ordered[place:place] = sorted(unusable)  # By id, because some are not enrolled at all.

    ids = people.names(tx, [each for each in ordered[part] if isinstance(each, int)])
    names = people.display_names(tx, [*ids.values(), *unusable.keys() & set(ordered[part])])

    def need(each: int | str) -> ReenrollmentCandidate:
        if isinstance(each, str):
            return ReenrollmentCandidate(each, unusable[each], None, names.get(each))
        photo_years = None if years[each] == UNKNOWN else int(years[each])
        return ReenrollmentCandidate(ids[each], URGENCY[ranks[each]], photo_years, names[ids[each]])

    return Page(map(need, ordered[part]), len(ordered))
