import pytest
from helpers import configure, report

from refresher.errors import InvalidRequest
from refresher.settings import Settings


def test_flags_beat_variables_which_beat_the_file(gallery, home, monkeypatch):
    def threshold(*flags):
        return report(*flags)["thresholds"]["verify"]

    configure(home, verify_threshold=0.3)
    assert threshold("status") == 0.3
    monkeypatch.setenv("REFRESHER_VERIFY_THRESHOLD", "0.4")
    assert threshold("status") == 0.4
    assert (
        threshold("status", "--verify-threshold", 0.5)
        == threshold("--verify-threshold", 0.5, "status")
        == 0.5
    )


def test_a_sections_secret_can_come_from_a_variable(home, monkeypatch):
    configure(home, source={"query": "SELECT 1", "photo_root": "badges"})
    monkeypatch.setenv("REFRESHER_SOURCE_URL", "sqlite://")
    source = Settings.load().source
    assert (source.url, source.photo_root) == ("sqlite://", home / "badges")


def test_paths_start_from_where_they_were_given(home, tmp_path, monkeypatch):
    home.mkdir()
    text = "cache = 'a'\nlandmarks = 'b'\ndefault_taken_on = 2016-04-23"
    (home / "refresher.toml").write_text(text, "utf-8-sig")
    monkeypatch.setenv("REFRESHER_CACHE", "c")
    found = Settings.load()
    assert (found.cache, found.landmarks, found.default_taken_on) == (
        tmp_path / "c",
        home / "b",
        "2016-04-23",
    )
    assert Settings.load(landmarks="d").landmarks == tmp_path / "d"


def test_a_section_can_be_all_variables_and_stray_ones_make_none(monkeypatch):
    for name, value in {
        "SOURCE": "staff.csv", "SOURCE_GRACE_DAYS": "1", "DB": "", "WRITE_BACK_PORT": "80",
        "WRITE_BACK_URL": "sqlite://", "WRITE_BACK_TABLE": "t", "WRITE_BACK_ID_COLUMN": "i",
        "WRITE_BACK_VECTOR_COLUMN": "v", "WRITE_BACK_MODE": "replace", "WRITE_BACK_THRESHOLD": "0.6",
        "WRITE_BACK_RELOAD_COMMAND": "touch 'a b'",
    }.items():  # fmt: skip
        monkeypatch.setenv(f"REFRESHER_{name}", value)
    found = Settings.load()
    assert (found.source, found.db, found.write_back.reload_command) == (
        None,
        None,
        ("touch", "a b"),
    )
    monkeypatch.setenv("REFRESHER_WRITE_BACK_THRESHOLD", "high")
    with pytest.raises(
        InvalidRequest, match='REFRESHER_WRITE_BACK_THRESHOLD must be a number, not "high"'
    ):
        Settings.load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("identify_rat = 0.1", "did you mean identify_rate"),
        ("identify_rate = 5", "at most 0.5"),
        ("identify_rate = nan", "above 0"),
        ("identify_rate = 'low'", "must be a number"),
        ("engine = 'cuda'", "auto or tensorrt"),
        ("[source]\nurl = 'x'", r"\[source\] also needs query"),
        ("years = 'old'", "years must be a whole number or auto"),
        ("years = true", "years must be a whole number or auto"),
        ("years = 61", "from 1 to 60"),
        ("[source]\nurl = 'x'\nquer = 'y'", r"no setting source\.quer; did you mean query"),
        ("[source]\nurl = 'x'\nquery = 'y'\ngrace_days = -1", "zero or more"),
        ("source = 3", "must be a section"),
        ("years = ", "refresher.toml"),
    ],
)
def test_bad_settings_are_named(home, text, message):
    home.mkdir()
    (home / "refresher.toml").write_text(text)
    with pytest.raises(InvalidRequest, match=message):
        Settings.load()
