"""Make the manual's picture of the review page: a generated person, at simulated doors."""

import logging
import shutil
import tempfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import cv2
from datasets import FACES, PACKS
from playwright.sync_api import sync_playwright

from refresher import Capture, Entry, Gallery
from refresher.parsing.cron import Schedule
from refresher.service.jobs import Jobs
from refresher.service.server import Listener, listening
from refresher.vision import image_io

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "review-page.png"
SHOWN = "portraits/photos/0906.jpg"


def at_a_door(photo, light=1.0):
    pixels = image_io.Photo(photo).pixels(400)[:, ::-1] * light
    return cv2.GaussianBlur(pixels, (0, 0), 1).clip(0, 255).astype("uint8")


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as home, Gallery(home, pack=PACKS["opencv"]) as gallery:
        gallery = gallery.acting_as("daemon")
        others = sorted((FACES / "synthetic").glob("*.jpg"))
        gallery.enroll(Entry(f"10{path.stem}", path) for path in others)
        gallery.enroll([Entry("1042", FACES / SHOWN, date(2001, 5, 14), groups="lab|offices")])
        gallery.run()
        taken_at = datetime.now(UTC) - timedelta(days=9)
        gallery.learn([Capture("1042", at_a_door(FACES / SHOWN, 0.85), taken_at, "badge")])
        for door, light in (("north", 1), ("loading bay", 0.02), ("lab", 0.7)):
            gallery.verify("1042", at_a_door(FACES / SHOWN, light), door=door)
        token, listener = (
            gallery.create_token("front desk", "operator"),
            Listener("127.0.0.1", 8472),
        )
        jobs = Jobs(gallery, Schedule.parse("@weekly"))
        with listening(gallery, jobs, listener), sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 1000}, locale="en-GB")
            page.goto(f"http://127.0.0.1:{listener.port}/#person?id=1042")
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            page.wait_for_function(
                "() => [...document.images].filter((each) => each.complete).length == 5"
            )
            page.screenshot(path=PICTURE)
