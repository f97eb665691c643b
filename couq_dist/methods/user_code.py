"""The source files of a user's own method: found without running them, and usable on any node."""

import ast
import atexit
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from psutil import Process

from couq_dist.io.keys import content_key, digest

_sources_in_use: dict[str, bytes] = {}


@dataclass(frozen=True)
class UserCode:
    """A module, and whatever it imports from its own folder, by path below that folder."""

    folder: str
    files: dict[str, bytes]

    @classmethod
    def find(cls, method: str, folder: str) -> "UserCode | None":
        """The code of `module:Class`. None for a method of this package."""
        if ":" not in method:
            return None
        module = method.partition(":")[0]
        for root in (Path(folder).absolute(), *_import_roots(module.partition(".")[0])):
            if files := _files_behind(module, root):
                return cls(str(root), files)
        return None

    @property
    def is_installed(self) -> bool:
        return _holds_packages(Path(self.folder))


def source_digest(name: str, folder: str) -> str | None:
    """What the key of a result holds of the code behind `module:name`."""
    if code := UserCode.find(name, folder):
        return content_key({file: digest(source).hex() for file, source in code.files.items()})
    return None


def make_importable(parts: Iterable[UserCode]) -> None:
    """All at once: a folder that is put on the path for one part would also serve the others."""
    by_folder: dict[str, dict[str, bytes]] = defaultdict(dict)
    for part in parts:
        if not part.is_installed:
            by_folder[part.folder].update(part.files)
    for folder, files in by_folder.items():
        importable = _importable_folder(Path(folder), files)
        if sys.path[0] != str(importable):
            sys.path.insert(0, str(importable))
        # A notebook may run a sweep after an edit. What imported the edited file is stale too.
        has_changed = any(_is_edited(importable, *file) for file in files.items())
        _sources_in_use.update({_module_name(name): files[name] for name in files})
        if has_changed:
            for module in _sources_in_use:
                sys.modules.pop(module, None)
    importlib.invalidate_caches()


def _is_edited(folder: Path, name: str, source: bytes) -> bool:
    if (module := _module_name(name)) in _sources_in_use:
        return _sources_in_use[module] != source
    # The user imported it, at some time since the process began.
    return module in sys.modules and (folder / name).stat().st_mtime > Process().create_time()


def _importable_folder(folder: Path, files: dict[str, bytes]) -> Path:
    """`folder` where this machine has the same files there, or else a copy of them."""
    paths = {folder / name: source for name, source in files.items()}
    if all(path.is_file() and path.read_bytes() == source for path, source in paths.items()):
        return folder
    copy = Path(tempfile.mkdtemp(prefix="couq-methods-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for name, source in files.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(source)
    return copy


def _module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _holds_packages(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages") or root == Path(os.__file__).parent


def _import_roots(package: str) -> list[Path]:
    """The folders from which this process would import a package."""
    is_users = package.isidentifier() and package not in ("__main__", "couq_dist")
    spec = importlib.util.find_spec(package) if is_users else None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).parent for place in places]


def _files_behind(module: str, root: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    wanted = [module]
    while wanted:
        parts = wanted.pop().split(".")
        is_library = _holds_packages(root) and parts[0] != module.partition(".")[0]
        if is_library or parts[0] == "couq_dist" or not all(map(str.isidentifier, parts)):
            continue
        for depth in range(1, len(parts) + 1):
            stem = "/".join(parts[:depth])
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if name not in files and (root / name).is_file():
                    files[name] = (root / name).read_bytes()
                    wanted += _imports(files[name], package=name.split("/")[:-1])
    return files


def _imports(source: bytes, package: list[str]) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return  # importing it reports the line
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            parent = [*base, *filter(None, [node.module])]
            yield ".".join(parent)
            yield from (".".join([*parent, alias.name]) for alias in node.names)
