import base64
import io
import zipfile

from couq_dist import Results, sweep
from couq_dist.engine.jobs import mirror
from couq_dist.engine.jobs.events import events
from couq_dist.io import files
from couq_dist.io.location import Location
from tests.engine.sweeps import write_config


def bring(run, copy):
    """Returns the names of the files that were sent."""
    log = "".join(mirror.packed(Location.of(run), mirror.stamps_in(copy)))
    mirror.unpack(copy, events(log, "files"), dict(next(events(log, "stamps"))))
    archives = (io.BytesIO(base64.b64decode(text)) for text in events(log, "files"))
    return [name for archive in archives for name in zipfile.ZipFile(archive).namelist()]


def test_a_copy_follows_its_run_and_gets_only_what_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
    config, run, copy = write_config(tmp_path), tmp_path / "run", tmp_path / "copy"
    for seeds in ([0], [0, 1]):
        results = sweep(config, overrides=[f"seeds={seeds}"], in_process=True, progress=False)
        newest = f"store/{results.rows()[-1]['key']}.done.parquet"
        assert bring(run, copy) == ["run.json", newest]
        assert Results(copy).rows("iterations") == results.rows("iterations")
    (run / newest).unlink()
    assert bring(run, copy) == []
    assert [row["status"] for row in Results(copy).rows()] == ["done", "pending"]
