import csv
import shutil
from datetime import date

import pytest
from helpers import invoke, report
from hypothesis import given
from hypothesis import strategies as st

from refresher import Entry, RefresherError, Refused
from refresher.parsing.dates import parse_date
from refresher.parsing.enrollment_records import RejectedRow, read_roster

SAVED_AS = {
    "clean": "person_id,photo,taken_on\n007,a.jpg,2016-04-23\n",
    "bom and crlf": "\ufeffperson_id,photo,taken_on\r\n007,a.jpg,2016-04-23\r\n",
    "semicolons": "person_id;photo;taken_on\n007;a.jpg;23.04.2016\n",
    "tabs": "person_id\tphoto\ttaken_on\n007\ta.jpg\t4/23/2016\n",
    "header case": "Person ID, PHOTO ,Taken On\n 007 , a.jpg ,23-Apr-16\n",
    "title and blanks": "Staff, spring;;\n;;\nperson_id;photo;taken_on\n;;\n\n007;a.jpg;42483\n;;\n",
    "sep line": 'sep=;\nperson_id;photo;taken_on\n"007";"a.jpg";"April 23, 2016"\n',
    "extra columns": 'note,taken_on,photo,person_id,\n"two\nlines",2016/04/23 09:30,.\\a.jpg,007,\n',
    "unicode text": "person_id\tphoto\ttaken_on\r\n007\ta.jpg\t2016-04-23\r\n".encode("utf-16"),
    "old mac": "person_id,photo,taken_on\r007,a.jpg,20160423\r",
}


def read(tmp_path, content, order=None):
    (tmp_path / "roster.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    rows = read_roster(tmp_path / "roster.csv", order)
    return [row.rejection if isinstance(row, RejectedRow) else row for row in rows]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_roster_reads_the_same_however_it_was_saved(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form]) == [Entry("007", tmp_path / "a.jpg", date(2016, 4, 23))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("person_id,photo\nZoë,a.jpg\n".encode("cp1252"), "--encoding"),
        ("id,photo\n1,a.jpg\n", "no person_id column"),
        ("", "no person_id, photo column"),
        ("person_id,photo,Photo\n1,a.jpg,b.jpg\n", "more than one photo"),
        ('person_id,photo\n1,"a.jpg\n2,b.jpg\n3,c.jpg\n', "never closed"),
    ],
)
def test_a_roster_that_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(RefresherError, match=message):
        read(tmp_path, content)


def test_each_bad_row_has_its_reason_and_line(tmp_path):
    rows = [
        ",a.jpg,",
        "1,,",
        "2,a.jpg,soon",
        "3,a.jpg,2999-01-01",
        "1.23E+15,a.jpg,",
        "x" * 255 + ",a.jpg,",
        "4,a,b.jpg,2016",
    ]
    found = read(tmp_path, "\n".join(["person_id,photo,taken_on", *rows]))
    found = [each.faults[0] if isinstance(each, Entry) else each for each in found]
    assert [each.reason for each in found] == [
        "bad_id",
        "missing",
        "bad_date",
        "bad_date",
        "bad_id",
        "bad_id",
        "bad_row",
    ]
    assert [each.detail.split(":")[0] for each in found] == [
        f"roster.csv line {n}" for n in range(2, 9)
    ]


def test_an_ambiguous_date_is_named_and_then_settled_by_a_flag(tmp_path, faces):
    read(tmp_path, f"person_id,photo,taken_on\n1,{faces['a']},03/04/2016\n")
    (rejected,) = report("enroll", "roster.csv", status=3)["rejected"]
    assert "could be March or April; pass --day-first or --month-first" in rejected["detail"]
    assert report("enroll", "roster.csv", "--day-first")["enrolled"] == 1
    assert parse_date("d", "03/04/2016", "day-first") == date(2016, 4, 3)
    assert parse_date("d", "03/04/2016", "month-first") == date(2016, 3, 4)


@given(
    st.dates(date(1935, 1, 1), date(2025, 12, 31)),
    st.sampled_from([
        "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y",
        "%Y%m%d", "%Y-%m-%dT23:59:00-08:00", "%Y:%m:%d 10:00:00", "%A, %d %B %Y",
    ]),
    st.sampled_from([None, "day-first"]),
)  # fmt: skip
def test_unambiguous_spellings(day, spelling, order):
    assert parse_date("d", day.strftime(spelling), order) == day


@given(
    st.dates(date(1935, 1, 1), date(2025, 12, 31)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%m-%d-%y"]),
)
def test_day_and_month_are_never_guessed(day, spelling):
    if day.day <= 12 and day.day != day.month:
        with pytest.raises(Refused, match="could be"):
            parse_date("d", day.strftime(spelling))
    else:
        assert parse_date("d", day.strftime(spelling)) == day


@pytest.mark.parametrize(
    "text", ["12", "April", "23/04", "2016-13-45", "31/02/2016", "1e9", "Monday", "12:30"]
)
def test_partial_dates_are_refused(text):
    with pytest.raises(Refused, match="bad_date"):
        parse_date("d", text)


@given(st.text(st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x250), min_size=1))
def test_any_id_survives_a_roster(tmp_path_factory, person_id):
    path = tmp_path_factory.mktemp("ids") / "roster.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("person_id", "photo"), (person_id, "a.jpg")])
    assert [entry.person_id for entry in read_roster(path, None)] == [person_id]


def test_folders_of_photos(tmp_path, faces):
    (tmp_path / "staff" / "007").mkdir(parents=True)
    for source, name in (
        ("a", "007/1.jpg"),
        ("a2", "007/2.JPG"),
        ("b", "7.jpg"),
        ("c", "._7.jpg"),
        ("c", "notes.txt"),
    ):
        shutil.copy(faces[source], tmp_path / "staff" / name)
    assert report("enroll", "staff")["enrolled"] == 3
    assert report("identify", faces["a"])["person_id"] == "007"
    assert report("identify", faces["b"])["person_id"] == "7"


def test_a_missing_roster_creates_nothing(home):
    result = invoke("enroll", "absent.csv")
    assert result.exit_code == 1 and "absent.csv" in result.stderr and not home.exists()
