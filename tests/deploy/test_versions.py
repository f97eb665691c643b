"""Which version is current, whatever is deleted, damaged or killed."""

import shutil
from itertools import count
from pathlib import Path

import pytest

import couq_dist
from couq_dist.errors import UserError
from couq_dist.io.location import Location


def current(field):
    return field.predictions()[0]["version"]


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_number_of_a_deleted_version_never_recurs(field):
    field.adapt()
    couq_dist.restore(field.model)
    shutil.rmtree(field.model / "versions/2")
    assert field.adapt().version == current(field) == 3
    assert field.accuracy() > 0.95
    shutil.rmtree(field.model / "versions/3")
    with pytest.raises(UserError, match=r"Version 3 .* deleted.*couq restore 1"):
        field.predictions()
    assert couq_dist.fit(field.folder / "known.npz", field.model).number == current(field) == 4


def test_a_candidate_is_read_by_number_and_waits_to_be_made_current(field, couq):
    before = field.predictions()
    assert field.adapt(candidate=True).version == 2
    assert field.predictions() == before
    assert "2 (candidate)" in couq("restore", "--model", field.model, "--list")[1]
    tried = couq_dist.predict(field.pool, field.model, version=2)
    assert "River" in {row["label"] for row in tried}
    couq_dist.restore(field.model, 2)
    assert field.predictions() == tried
    assert (
        "Choose from 1, 2" in couq("predict", field.pool, "--model", field.model, "--version", 0)[2]
    )


def test_a_fit_is_from_no_version_and_says_what_it_leaves_behind(field, caplog):
    field.adapt()
    fitted = couq_dist.fit(field.folder / "known.npz", field.model)
    assert fitted.parent is None
    assert "version 2" in caplog.text
    assert "Highway" in caplog.text and "River" in caplog.text and "Forest" not in caplog.text
    assert couq_dist.restore(field.model).number == 2


def test_pruning_keeps_the_newest_the_current_and_the_one_being_adapted(field):
    field.adapt({})
    for old, new in zip(["Forest", *"abc"], "abcd", strict=True):
        couq_dist.change_classes(field.model, {old: new})
    couq_dist.restore(field.model, 3)
    before = field.predictions()
    assert couq_dist.prune(field.model, keep=1) == [2, 4]
    assert list(couq_dist.list_versions(field.model)) == [1, 3, 5]
    assert field.predictions() == before


def test_a_damaged_record_stops_nothing(field, couq):
    field.adapt()
    (field.model / "versions/2/version.json").write_text("{")
    status, listed, _ = couq("restore", "--model", field.model, "--list")
    assert status == 0
    assert "damaged" in listed and "fitted on known.npz" in listed
    assert couq_dist.change_classes(field.model, {"River": "Stream"}).number == current(field) == 3


class Killed(BaseException):
    pass


@pytest.mark.parametrize("candidate", [False, True])
def test_an_adaptation_killed_at_any_write_ends_once_when_it_is_run_again(
    field, monkeypatch, tmp_path, candidate
):
    labels, fresh = field.label_file(), shutil.copytree(field.model, tmp_path / "fresh")
    expected = field.adapt(labels, budget=3, candidate=candidate)
    rows = couq_dist.predict(field.pool, field.model, version=2)
    whole = {name.replace("/2/", "/N/") for name in files(field.model)}
    for allowed in count():
        field.model, steps = shutil.copytree(fresh, tmp_path / str(allowed)), count()

        def fragile(change, steps=steps, allowed=allowed):
            def step(self, *arguments):
                is_saving = "examples" in str(self) or any(field.model.glob("a*/examples*"))
                if (is_saving or (field.model / "versions/2").exists()) and next(steps) == allowed:
                    (Path(str(self)).parent / ".cut.draft").touch()
                    raise Killed
                return change(self, *arguments)

            return step

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Location, "write", fragile(Location.write))
                patch.setattr(Path, "rename", fragile(Path.rename))
                field.adapt(labels, budget=3, candidate=candidate)
        except Killed:
            assert current(field) in ({1} if candidate else {1, 2})
        else:
            break
        again = field.adapt(labels, budget=3, candidate=candidate)
        assert (again.classes, again.labels_used) == (expected.classes, expected.labels_used)
        assert list(couq_dist.list_versions(field.model)) == [1, again.version]
        assert current(field) == (1 if candidate else again.version)
        ended = couq_dist.predict(field.pool, field.model, version=again.version)
        assert [row | {"version": 2} for row in ended] == rows
        assert {name.replace(f"/{again.version}/", "/N/") for name in files(field.model)} == whole
    assert allowed >= 7


def test_a_model_in_a_bucket_is_not_changed(couq):
    status, _, errors = couq("classes", "--model", "s3://couq/model", "--remove", "Forest")
    assert status == 2
    assert "can be read but not changed" in errors
