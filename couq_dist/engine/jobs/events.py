"""The lines of a job's log that are meant for programs. The log is all that a dashboard serves.

::couq/1 checked null      the cluster has accepted the sweep
::couq/1 files "..."       some of a run's files, zipped and in base 64
::couq/1 stamps [...]      the name and stamp of each of the run's files, which ends them
::couq/1 refused "..."     a mistake that the user can fix
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from couq_dist.io.formats import JOB_LOGS

Kind = Literal["checked", "files", "stamps", "refused"]

# Not tied to the start of a line, since another writer may have left its own unfinished.
_EVENT = re.compile(r"::couq/(\d+) (\w+) (null|\[.*\]|\".*\")\n")
_FIXED_SPACE = "\N{NO-BREAK SPACE}"


def event_line(kind: Kind, value: object = None) -> str:
    return f"::couq/{JOB_LOGS.version} {kind} {json.dumps(value, separators=(',', ':'))}\n"


def events(log: str, kind: Kind) -> Iterator[Any]:
    for version, found, value in (match.groups() for match in _EVENT.finditer(log)):
        JOB_LOGS.check(int(version), "This job's log")
        if found == kind:
            yield json.loads(value)


def keeping_columns(table: str) -> str:
    """The dashboard shows a run of plain spaces as one."""
    return re.sub(" {2,}|^ ", lambda run: _FIXED_SPACE * len(run[0]), table, flags=re.MULTILINE)


def for_a_terminal(log: str) -> str:
    return _EVENT.sub("", log).replace(_FIXED_SPACE, " ")


def whole_lines(pieces: Iterable[str], start: int) -> Iterator[str]:
    """The ended lines of a text that comes in any pieces, from its character `start` on."""
    rest = ""
    for piece in pieces:
        rest, start = rest + piece[start:], max(start - len(piece), 0)
        if end := rest.rfind("\n") + 1:
            yield rest[:end]
            rest = rest[end:]
