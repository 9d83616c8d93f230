"""Files and values as users really bring them."""

import base64
import io
import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from helpers import SHARED, days_ago, identify_person_id, invoke, reasons, report, sql
from PIL import ExifTags, Image

from refresher import Capture, Entry, Gallery, RefresherError
from refresher.parsing.enrollment_records import read_roster
from refresher.settings import Settings

FIELD = SHARED / "cases" / "field"
DAY = date(2016, 4, 23)


def saved(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def ids(gallery):
    return [person.person_id for person in gallery.people()]


def synced(file):
    query = "SELECT id AS person_id, photo, shot AS taken_on, dob AS born_on FROM staff"
    gallery = Gallery(source={"url": f"sqlite:///{file}", "query": query})
    return gallery, gallery.sync()


def table_of(rows):
    sql("sqlite:///host.db", "CREATE TABLE staff (id, photo, shot, dob)")
    values = [dict(zip("abcd", (number, *row), strict=True)) for number, row in enumerate(rows)]
    sql("sqlite:///host.db", "INSERT INTO staff VALUES (:a, :b, :c, :d)", values)
    return Path("host.db").absolute()


def test_placeholder_dates_count_as_unknown(faces):
    births = ["1900-01-01", "1753-01-01", "0001-01-01 00:00:00", "30/12/1899", "9999-12-31"]
    rows = [(str(DAY), born) for born in births] + [
        (shot, None) for shot in (0, "1970-01-01", "1/1/1900")
    ]
    gallery, result = synced(table_of([(faces["a"].read_bytes(), *row) for row in rows]))
    assert (result.enrolled, result.needs_attention) == (8, False)
    people = [gallery.person(each) for each in ids(gallery)]
    assert [(p.photos[0].taken_on, p.born_on) for p in people] == [(DAY, None)] * 5 + [
        (None, None)
    ] * 3


def test_photos_in_any_wrapping(faces):
    jpeg, bitmap = faces["a"].read_bytes(), saved(Image.open(faces["a"]), "BMP")
    wrapped = ["0x" + jpeg.hex().upper(), "\\x" + jpeg.hex(), jpeg.hex(), base64.b64encode(jpeg)]
    wrapped += [
        b"\x15\x1c/\0Bitmap Image\0PBrush\0\0\0" + bitmap + b"\0\0",
        saved(Image.open(faces["a"]), "PPM"),
    ]
    assert synced(table_of([(each, None, None) for each in wrapped]))[1].enrolled == 6


def test_dates_before_birth(faces):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "1979:05:05 10:00:00"
    gallery, born = Gallery(), date(1980, 2, 14)
    gallery.enroll([Entry("a", saved(Image.open(faces["a"]), exif=exif), born_on=born)])
    assert gallery.person("a").newest_photo_on is None and gallery.run(10).aged == 1
    assert "bad_date" in {
        w.reason for w in gallery.enroll([Entry("b", faces["b"], "1975-03-04", born)]).warnings
    }
    for taken_at in ("1970-01-01 00:05:00", "1979-06-07"):
        assert reasons(gallery.learn([Capture("a", faces["a2"], taken_at, "pin")]).rejected) == {
            "a": "bad_date"
        }


def test_a_date_in_xmp(faces):
    xmp = b'<rdf:Description exif:DateTimeOriginal="2016-04-23T10:00:00"/>'
    (gallery := Gallery()).enroll([Entry("a", saved(Image.open(faces["a"]), xmp=xmp))])
    assert gallery.person("a").newest_photo_on == DAY


def test_a_jpeg_is_used_until_it_has_lost_part_of_the_face(gallery, faces):
    whole = faces["a"].read_bytes()
    assert [identify_person_id(gallery, whole[:-lost]) for lost in (2, 20)] == ["a", "a"]
    for share in (0.2, 0.5, 0.65):
        assert gallery.identify(whole[: int(share * len(whole))]).reason == "unreadable"


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_deep_grey(gallery, faces, bits):
    grey = np.asarray(Image.open(faces["a"]).convert("L"), np.uint16) << (bits - 8)
    assert identify_person_id(gallery, saved(Image.fromarray(grey), "PNG")) == "a"


def test_every_file_in_a_folder_is_enrolled_or_reported_but_no_systems(faces):
    files = {"1.JPG": "a", "2": "b", "3/2019/x.jpg": "c", "4.mpo": "d", "#recycle/9.jpg": "e", "@eaDir/1.JPG/thumb.jpg": "e"}  # fmt: skip
    for name, face in files.items():
        Path("staff", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(faces[face], Path("staff", name))
    Path("staff/5.pdf").write_text("%PDF-1.4")
    assert reasons((gallery := Gallery()).enroll("staff").rejected) == {"5": "unreadable"}
    assert ids(gallery) == list("1234")


def test_a_workbook_keeps_ids_as_excel_shows_them(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Staff"], [], ["Person ID", "Photo", "Taken on"], [7, "a.jpg", datetime(2016, 4, 23)], [1001.0, "a.jpg"], ["Zoë", "a.jpg"], [1234567890123456789, "a.jpg"]):  # fmt: skip
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.create_sheet("Notes").append(["nothing"])
    book.save("roster.xlsx")
    *good, rounded = read_roster(tmp_path / "roster.xlsx", None)
    assert [(each.person_id, each.taken_on) for each in good] == [
        ("007", DAY),
        ("1001", None),
        ("Zoë", None),
    ]
    assert rounded.rejection.reason == "bad_id" and "line 7" in rounded.rejection.detail
    book.copy_worksheet(book.active)
    book.save("roster.xlsx")
    Path("broken.xlsx").write_text("person_id,photo")
    for name, message in (("roster.xlsx", "several sheets"), ("broken.xlsx", "not a whole")):
        assert message in invoke("enroll", name).stderr


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_code_page_is_used_when_given_but_never_on_unicode(faces, encoding):
    Path("roster.csv").write_text(f"person_id,photo\nZoë,{faces['a']}", encoding)
    report("enroll", "roster.csv", "--encoding", "cp1252")
    assert ids(Gallery()) == ["Zoë"] and invoke("status").exit_code == 0
    assert invoke("enroll", "roster.csv", "--encoding", "latin").exit_code == 0
    assert invoke("enroll", "roster.csv", "--encoding", "western").exit_code == 2


def test_each_awkward_row_fails_alone(faces):
    Path("photos").mkdir()
    for name in ("a1.JPG", "twice.jpg", "TWICE.jpg"):
        shutil.copy(faces["a"], Path("photos", name))
    rows = ["1,Photos\\A1.jpg", "2,photos/Twice.jpg", "1001.0,photos/a1.JPG", f"3,{'é' * 300}.jpg", f"4,{'x' * 200_000}"]  # fmt: skip
    Path("roster.csv").write_text("\n".join(["person_id,photo", *rows]), "utf-8")
    result = Gallery().enroll("roster.csv")
    assert reasons(result.rejected) == {
        "2": "missing",
        "1001.0": "bad_id",
        "3": "unreadable",
        "4": "unreadable",
    }
    assert result.enrolled == 1 and max(len(each.detail) for each in result.rejected) < 1000


def test_whatever_python_holds_a_photo_or_a_date_in(faces):
    image, data, gallery = Image.open(faces["a"]), faces["a"].read_bytes(), Gallery()
    pixels = np.asarray(image)
    gallery.enroll([Entry("a", image, "23 April 2016", datetime(1980, 2, 14, 9))])
    assert (gallery.person("a").newest_photo_on, gallery.person("a").born_on) == (
        DAY,
        date(1980, 2, 14),
    )
    with faces["a"].open("rb") as file:
        for photo in (image, pixels, pixels.copy()[:, ::1], io.BytesIO(data), memoryview(data), bytearray(data), file):  # fmt: skip
            assert gallery.verify("a", photo).score == pytest.approx(1, abs=1e-3)
    assert identify_person_id(gallery, pixels[..., 1]) == "a"
    assert (
        gallery.learn([Capture("a", Image.open(faces["a2"]), str(days_ago(1)), "pin")]).learned == 1
    )
    for bad in (None, 7, [1.0], pixels / 255, np.zeros((9, 9, 7), np.uint8)):
        for use in (gallery.identify, lambda photo: gallery.enroll([Entry("b", photo)])):
            with pytest.raises(RefresherError, match="photo"):
                use(bad)
    with pytest.raises(RefresherError, match="Entry"):
        gallery.enroll([("b", data)])


def test_a_windows_command_keeps_its_backslashes():
    target = dict.fromkeys(("url", "table", "id_column", "vector_column"), "x")
    target |= {"mode": "replace", "threshold": 1, "reload_command": r'C:\tools\a.exe "C:\My Site"'}
    assert Settings.load(write_back=target).write_back.reload_command == (
        r"C:\tools\a.exe",
        r"C:\My Site",
    )


def test_status_counts_everyone_who_needs_a_photo(faces):
    Gallery().enroll(Entry(str(number), faces["a"]) for number in range(30))
    assert "and 25 more; --json --top 30 lists them all" in invoke("status", "--top", 5).stdout


@pytest.mark.shared
@pytest.mark.parametrize(
    ("roster", "enrolled", "refused"),
    [
        ("by-department", [], {"Sales": "different_face"}),
        ("rosters/dup.csv", [], {"1": "different_face"}),
        ("nas-folder", ["A1"], {}),
        ("skipped-folder", ["A1", "A5", "A6", "A7"], {"A8": "unreadable"}),
        *[(f"rosters/{name}", ["1", "2"], {}) for name in ("cp1252.csv", "unicode.txt")],
        ("rosters/windows-case.csv", ["1"], {}),
        ("rosters/roster.xlsx", ["1"], {}),
        ("rosters/float-id.csv", [], {"1001.0": "bad_id"}),
    ],
)
def test_the_shared_rosters(roster, enrolled, refused):
    result = (gallery := Gallery(encoding="cp1252")).enroll(FIELD / roster)
    assert (ids(gallery), reasons(result.rejected)) == (enrolled, refused)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("source", "day"), [("exif-unset", None), ("exif-odd", DAY), ("clock/prebirth.csv", None)]
)
def test_the_shared_cameras_dates(source, day):
    (gallery := Gallery()).enroll(FIELD / source)
    assert {gallery.person(each).photos[0].taken_on for each in ids(gallery)} == {day}


@pytest.mark.shared
@pytest.mark.parametrize(("file", "people"), [("host-dates.db", 9), ("host-photos.db", 5)])
def test_the_shared_hosts(file, people):
    result = synced(FIELD / file)[1]
    assert (result.enrolled, result.needs_attention) == (people, False)


@pytest.mark.shared
def test_the_shared_door_photos():
    (gallery := Gallery()).enroll(FIELD / "clock/roster.csv")
    assert reasons(gallery.enroll(FIELD / "faceless").rejected) == {"01": "no_face"}
    assert reasons(gallery.learn(FIELD / "clock/captures.csv").rejected) == {"01": "bad_date"}
    for name in ("no-eoi.jpg", "cut-20.jpg", "ir-10bit-in-16.png"):
        assert identify_person_id(gallery, FIELD / name) == "01", name
