"""The review page in headless Chromium. Any outside request or script error fails the test."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest
from page_object import Operator
from servers import free_port, needs, unavailable

from refresher.parsing.cron import Schedule
from refresher.service.jobs import Jobs
from refresher.service.server import Listener, listening


@pytest.fixture(scope="module")
def browser(faces, tmp_path_factory):
    """Its camera shows `e`."""
    needs("playwright")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    program = shutil.which("chromium") or unavailable("Chromium is not installed")
    film = shutil.copy(faces["e"], tmp_path_factory.mktemp("camera") / "film.mjpeg")
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=camera)


@pytest.fixture(scope="session")
def axe(pytestconfig):
    npm, folder = (
        shutil.which("npm") or unavailable("npm is not installed"),
        pytestconfig.cache.mkdir("axe"),
    )
    script = folder / "node_modules" / "axe-core" / "axe.min.js"
    if not script.exists():
        subprocess.run(
            [npm, "install", "--ignore-scripts", "--prefix", folder, "axe-core@4"], check=True
        )
    return script.read_text()


@pytest.fixture
def sign_in(browser):
    """Gives an operator's tab. With no `url`, the gallery is served without the daemon's jobs."""
    opened, served = [], {}

    def open_tab(gallery, role="operator", url=None):
        token = gallery.create_token(f"{role} {len(gallery.tokens()) + 1}", role)
        if not url and gallery not in served:
            listener = Listener("127.0.0.1", free_port())
            jobs = Jobs(gallery, Schedule.parse("@yearly"))
            stack.enter_context(listening(gallery, jobs, listener))
            served[gallery] = f"http://127.0.0.1:{listener.port}"
        context = stack.enter_context(browser.new_context(locale="en-GB", permissions=["camera"]))
        opened.append(Operator(context.new_page(), url or served[gallery], token))
        return opened[-1]

    with ExitStack() as stack:
        yield open_tab
        for each in opened:
            assert not each.faults and not each.page.context.cookies()
