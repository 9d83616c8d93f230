"""Counts that follow each change are those of a fresh start."""

from gallery_factories import hold
from helpers import days_ago, years_ago

from refresher import Capture, Entry, Gallery
from refresher.store import active_templates


def test_a_census_that_catches_up_equals_a_new_one(database_url, faces):
    with Gallery(db=database_url) as gallery:
        for step in (
            lambda: gallery.enroll([Entry("a", faces["a"], years_ago(12)), Entry("b", faces["b"])]),
            lambda: gallery.enroll([Entry("c", faces["c"], years_ago(4), years_ago(15))]),
            lambda: gallery.run(10),
            lambda: gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")]),
            lambda: hold(gallery, "b", faces["b2"]),
            lambda: gallery.approve(gallery.held()[0].id),
            lambda: gallery.deactivate("b"),
            lambda: gallery.rollback(),
            lambda: gallery.enroll([Entry("a", faces["e"], years_ago(7))], replace=True),
            lambda: gallery.erase("c"),
        ):
            step()
            with Gallery(db=database_url) as fresh, gallery._context.read() as tx:
                assert (status := gallery.status()) == fresh.status()
                assert status.templates == active_templates.count_by_kind(tx, tx.state.generation)
        assert (status.people, status.inactive, status.people_by_photo_age["5 to 9 years"]) == (
            1,
            1,
            1,
        )
