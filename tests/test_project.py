"""The manual matches the product, and the wheel works alone."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import click
from helpers import ROOT, invoke, years_ago

from refresher import settings
from refresher.cli import cli
from refresher.service.api import ROUTERS

README = (ROOT / "README.md").read_text()
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
MANUAL = "\n".join(PAGES.values())


def commands(group=cli, path="refresher"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_every_command_and_option_is_documented_and_has_an_example():
    for name, command in [("refresher", cli), *commands()]:
        assert name in MANUAL and name in command.help, name
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert option.opts[-1] in MANUAL, (name, option.opts)


def test_every_setting_route_and_reason_is_documented():
    for section in (settings.Settings, *settings.SECTIONS):
        for name in section.model_fields:
            assert re.search(rf"`\[?{name}\]?`", PAGES[ROOT / "docs/settings.md"]), name
    for route in (route for router in ROUTERS for route in router.routes):
        assert route.path.split("/{")[0] in PAGES[ROOT / "docs/http.md"], route.path
    source = "".join(path.read_text() for path in (ROOT / "refresher").rglob("*.py"))
    for reason in set(re.findall(r'Refused\(\s*"(\w+)"', source)):
        assert f"`{reason}`" in MANUAL, reason


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (path.parent / target).exists(), (path.name, target)


def test_every_command_in_the_readme_runs(faces, tmp_path):
    shutil.copy(faces["a2"], "door.jpg")
    (tmp_path / "roster.csv").write_text(
        f"person_id,photo,taken_on\n007,{faces['a']},{years_ago(9)}\n008,{faces['b']},"
    )
    (tmp_path / "captures.csv").write_text(
        "person_id,photo,taken_at,confirmed_by\n007,door.jpg,2026-01-05,badge"
    )
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL))
    lines = re.findall(r"(?:^|&& )refresher (.*)", blocks, re.MULTILINE)
    assert len(lines) > 5
    for line in lines:
        result = invoke(*shlex.split(line, comments=True))
        assert result.exit_code == 0, (line, result.output)
    assert (tmp_path / "refresher-demo" / "before-after.jpg").exists()
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})


def test_the_demo_keeps_to_its_own_folder(gallery, home, tmp_path):
    before = gallery.history()
    for _ in range(2):
        output = invoke("demo").stdout
        assert "the astronaut: astronaut" in output and "a stranger: unknown" in output
    assert gallery.history() == before and invoke("demo", "--out", home).exit_code == 1


def test_help_loads_nothing_heavy():
    check = (
        "import sys, refresher.cli; assert not {'numpy', 'torch', 'sqlalchemy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_wheel_runs_the_demo_beside_an_applications_own_packages(tmp_path):
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        "site",
        ROOT,
    ]
    subprocess.run(install, check=True)
    packages = {path.name for path in (tmp_path / "site").iterdir() if path.name != "bin"}
    assert all(name.startswith("refresher") for name in packages)
    for name in ("engines", "trainer", "migrations"):
        (tmp_path / "site" / name).mkdir()
        (tmp_path / "site" / name / "__init__.py").write_text("raise ImportError")
    script = "import refresher.cli as c, refresher_engines as e, sys; assert 'site/' in c.__file__ and 'site/' in e.__file__; sys.modules['torch'] = None; c.main()"
    for arguments in (["demo"], ["train", "--help"]):
        command = [sys.executable, "-c", script, *arguments]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, check=True)
    for name in (
        "service/page/views/held.js",
        "evaluation/report.html",
        "weights/edge/renderer.onnx",
    ):
        assert (tmp_path / "site/refresher" / name).exists()
