import csv
import io
import unicodedata
from functools import partial

import pytest

from couq_dist.deploy.adapt import Waiting
from couq_dist.errors import UserError


def test_rows_that_are_not_asked_for_change_nothing(make_field):
    clean, littered = make_field(), make_field()
    clean.adapt()
    asked = clean.answers()
    assert 0 < len(asked) <= 12
    littered.adapt({id: asked.get(id, "Forrest") for id in littered.truth})
    assert littered.predictions() == clean.predictions()


def test_open_queries_are_written_filled_in_and_resumed(make_field, couq):
    straight, field = make_field(), make_field()
    straight.adapt()
    labels, queries = field.label_file({}), field.model / "adaptation/queries.csv"
    command = ("adapt", field.pool, "--model", field.model, "--budget", 12, "--labels", labels)
    stops = 0
    while (ended := couq(*command))[0] == 3:
        assert str(queries) in ended[2]
        assert ended[1] == queries.read_text()
        first, *others = (row["id"] for row in csv.DictReader(io.StringIO(ended[1])))
        field.label_file({first: field.truth[first]} | dict.fromkeys(others, ""), queries)
        stops += 1
    assert ended[0] == 0
    assert stops == len(straight.answers())
    assert field.predictions() == straight.predictions()


def test_files_as_people_save_them_give_the_clean_result(make_field, subtests):
    make_field = partial(make_field, id_pattern="pool/été {}.jpg")
    clean = make_field()
    clean.adapt()
    text = clean.label_file().read_text("utf-8")
    header, *rows = text.splitlines()
    variants = {
        "Excel": "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        "typed": " ID , Label \n\n" + "\n\n".join(row.replace(",", " , ") for row in rows),
        "macOS accents": unicodedata.normalize("NFD", text),
        "Windows paths": text.replace("pool/", ".\\pool\\"),
        "known names in lower case": text.replace("Forest", "forest").replace("Sea L", "sea_l"),
        "more columns": f"Round 1\n\nnote,{header}\n" + "\n".join(f"ok,{row}" for row in rows),
        "repeated rows": text + "\n".join(rows),
    }
    for name, content in variants.items():
        with subtests.test(name):
            field = make_field()
            (field.folder / "variant.csv").write_bytes(content.encode())
            field.adapt(field.folder / "variant.csv")
            assert field.predictions() == clean.predictions()


def test_a_likely_typo_stops_until_it_is_corrected_or_confirmed(field):
    labels = {id: name.replace("River", "Forrest") for id, name in field.truth.items()}
    with pytest.raises(
        UserError, match=r"labels.csv, line \d+: .*'Forrest' is close to .*'Forest'"
    ):
        field.adapt(labels)
    summary = field.adapt(labels, new_classes=["Forrest"])
    assert {found.name for found in summary.classes if found.is_new} == {"Forrest", "Highway"}


@pytest.mark.parametrize("slip", ["Glacier", "{}s", "{}"])
def test_a_question_mark_skips_and_a_changed_label_corrects(field, slip):
    asked = field.adapt({}).ids
    first = next(id for id in asked if field.truth[id] in ("River", "Highway"))
    second = next(id for id in asked if id != first)
    slip = slip.format(field.truth[first]).lower()
    assert isinstance(field.adapt({first: slip, second: "?"}), Waiting)
    summary = field.adapt(field.truth | {second: "?"})
    assert field.answers()[first] == field.truth[first]
    assert field.answers()[second] == "?"
    assert {found.name for found in summary.classes} == set(field.truth.values())


def test_mistakes_in_a_file_are_named(field):
    first = field.adapt({}).ids[0]
    file = field.folder / "mistaken.csv"
    for content, message in [
        (f"id,label\n{first},River\n{first},Forest", "two labels.*line 2.*line 3"),
        ("id,label\nx.jpg,River", "line 2 has 'x.jpg', and the pool's ids look like 'pool/0.jpg'"),
        (f"id,verdict\n{first},River", "--label-column"),
        (f"id,label\n{first},#N/A", "line 2.*does not look like a class"),
        (f'id,label\n{first},"River\nb.jpg,Forest"', "line 2.*does not look like a class"),
    ]:
        file.write_text(content)
        with pytest.raises(UserError, match=message):
            field.adapt(file)
    with pytest.raises(UserError, match="no label file"):
        field.adapt(field.folder / "absent.csv")


def test_names_stay_text_in_a_spreadsheet_and_come_back_whole(make_field, couq):
    field = make_field(new=["=1+1", '@a,"b"'], id_pattern="=cmd({})")
    labels = field.label_file({})
    while isinstance(outcome := field.adapt(labels), Waiting):
        cells = [row[0] for row in csv.reader(outcome.queries.read_text().splitlines()[1:])]
        assert cells == [f"'{id}" for id in outcome.ids]
        field.label_file({cell: field.truth[cell[1:]] for cell in cells}, outcome.queries)
    assert field.accuracy() > 0.9
    rows = list(csv.reader(io.StringIO(couq("predict", field.pool, "--model", field.model)[1])))
    assert {"'=1+1", '\'@a,"b"'} < {row[1] for row in rows}
    assert all(row[0].startswith("'=") for row in rows[1:])
    assert "'=1+1" in field.answers().values()
