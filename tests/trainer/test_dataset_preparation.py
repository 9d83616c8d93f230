import shutil

import pytest
from helpers import invoke

from refresher import Refused

pytestmark = pytest.mark.shared


def test_labels_from_folders_and_file_names(faces, tmp_path):
    from refresher_trainer import labels

    (tmp_path / "set" / "70+").mkdir(parents=True)
    for name in ("34_x.jpg", "70+/y.jpg", "nobody.jpg"):
        shutil.copy(faces["a"], tmp_path / "set" / name)
    found, problems = labels.read(tmp_path / "set")
    assert [each.ages for each in found] == [(34, 35), (70, 85)] and len(problems) == 1
    assert labels.age_range("30-39") == labels.age_range("30s") == (30, 40)
    with pytest.raises(Refused):
        labels.age_range("39-30")


def test_a_table_with_no_usable_row_names_the_first_cause(tmp_path):
    (tmp_path / "t.csv").write_text("photo,age,traits\nx.jpg,30,hat")
    result = invoke("train", "prepare", "t.csv", "--out", "out")
    assert result.exit_code == 1 and 'line 2: bad_row: "hat" is not a trait' in result.stderr


@pytest.mark.parametrize(("model", "cause"), [("masks", "a mask column"), ("lines", "deep_lines")])
def test_a_set_that_lacks_what_a_model_needs_says_so(prepared, model, cause):
    result = invoke("train", model, prepared, "--out", "out")
    assert result.exit_code == 1 and cause in result.stderr
