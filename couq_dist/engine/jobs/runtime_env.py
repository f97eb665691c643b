"""What a job takes along: this package, its own files, and a runtime environment."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from couq_dist.errors import UserError
from couq_dist.io.location import Place

RuntimeEnv = Mapping[str, Any] | Place
"""Ray's fields, or a YAML or JSON file that holds them."""

_PACKAGE = Path(__file__).parents[2]


def read_runtime_env(given: RuntimeEnv | None) -> dict[str, Any]:
    if given is None or isinstance(given, Mapping):
        fields: Any = dict(given or {})
    else:
        try:
            fields = yaml.safe_load(Path(given).expanduser().read_bytes())
        except OSError as error:
            raise UserError(f"--runtime-env {given}: {error.strerror}. Give a YAML file.") from None
        except yaml.YAMLError:
            fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("env_vars", {}), dict):
        raise UserError("--runtime-env: give Ray's fields as YAML, such as `pip: [optuna]`.")
    if "working_dir" in fields:
        raise UserError("--runtime-env: the job has its own `working_dir`. Use `py_modules`.")
    return fields


@contextmanager
def staged(files: Mapping[str, bytes], fields: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A runtime environment of local folders, which Ray uploads unless it has them already."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, content in files.items():
            (folder / "job" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "job" / path).write_bytes(content)
        package = folder / _PACKAGE.name
        shutil.copytree(_PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
        # Results record the version that ran, whichever is installed on the cluster.
        about = folder / f"couq_dist-{version('couq-dist')}.dist-info"
        about.mkdir()
        (about / "METADATA").write_text(f"Name: couq-dist\nVersion: {version('couq-dist')}\n")
        modules = [str(package), str(about), *fields.get("py_modules", [])]
        yield {**fields, "working_dir": str(folder / "job"), "py_modules": modules}
