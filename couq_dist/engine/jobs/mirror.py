"""A copy of a run's files, brought through the dashboard by a short job that prints them.

A job's log is all that a dashboard serves. The job reads the output itself, so it needs nothing
of the sweep's own job, nor of the head that ran it. Only what the copy lacks is sent.
"""

import base64
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from couq_dist.engine.jobs.events import event_line
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.location import Location

_STAMPS = "stamps.json"
_GRID = "run.json"
_NAME = re.compile(r"run\.json|store/\w+\.(done|failed)\.parquet")
_FILES_A_LINE = 256


def stamps_in(copy: Path) -> dict[str, str]:
    """By name, what each file of the copy looked like where it came from."""
    stamps = json.loads((copy / _STAMPS).read_bytes()) if (copy / _STAMPS).exists() else {}
    return {name: stamp for name, stamp in stamps.items() if (copy / name).exists()}


def packed(output: Location, known: Mapping[str, str]) -> Iterator[str]:
    """The lines that bring a copy with these stamps up to date."""
    if not (output / _GRID).exists():
        raise UserError(f"{output} holds no run so far. `couq follow` shows what its job is doing.")
    names = [_GRID, *(f"store/{file.name}" for file in (output / "store").children())]
    names = list(filter(_NAME.fullmatch, names))
    stamps = {n: s.text for n, s in zip(names, files.stamps(output, names), strict=True) if s}
    news = [name for name, stamp in stamps.items() if not stamp or known.get(name) != stamp]
    with ThreadPoolExecutor(1 if output.is_local else 32) as pool:
        for start in range(0, len(news), _FILES_A_LINE):
            some, buffer = news[start : start + _FILES_A_LINE], io.BytesIO()
            contents = pool.map(Location.read, (output / name for name in some))
            with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in zip(some, contents, strict=True):
                    archive.writestr(name, content)
            yield event_line("files", base64.b64encode(buffer.getvalue()).decode())
    yield event_line("stamps", list(stamps.items()))


def unpack(copy: Path, archives: Iterable[str], stamps: Mapping[str, str]) -> None:
    for text in archives:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(text))) as archive:
            for name in filter(_NAME.fullmatch, archive.namelist()):
                Location.of(copy / name).write(archive.read(name))
    for file in copy.glob("store/*.parquet"):
        if f"store/{file.name}" not in stamps:
            file.unlink(missing_ok=True)
    Location.of(copy / _STAMPS).write(json.dumps(stamps).encode())


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        sys.stdout.writelines(packed(Location.of(request["output"]), request["known"]))
    except UserError as error:
        sys.stdout.write(event_line("refused", str(error)))
        sys.exit(2)


if __name__ == "__main__":
    main()
