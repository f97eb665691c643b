"""Getting a built-in data set's files. A folder appears only once it is whole."""

import logging
import shutil
import tarfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from filelock import FileLock
from rich.filesize import decimal

from couq_dist.errors import UserError
from couq_dist.io.location import Location, needing_room

logger = logging.getLogger(__name__)

may_download = ContextVar("may_download", default=True)


class Download(NamedTuple):
    dataset: str
    """As torchvision calls it."""
    size: float
    """In bytes, roughly."""

    def local(self, root: Location) -> Path:
        if not root.is_local:
            raise UserError(
                f"{root} lacks {self.dataset}. Copy it there, unpacked: a download needs a folder."
            )
        return Path(root.path)

    def loaded(self, root: Path, **options: Any) -> Any:
        """torchvision's own object for it."""
        import torchvision

        with self._explained(root):
            loader = getattr(torchvision.datasets, self.dataset)
            return loader(root, download=may_download.get(), **options)

    def unpacked(self, root: Location, folder: str, **options: Any) -> Location:
        def fill(staging: Path) -> None:
            self._check_room(staging, 2 * self.size)  # the archive, and what it holds
            self.loaded(staging, **options)

        return self._staged(root, folder, fill)

    def species(
        self, root: Location, folder: str, choose: Callable[[list[str]], Collection[str]]
    ) -> Location:
        """Only the chosen folders of iNaturalist's archive, which is kept only if it was there."""

        def fill(staging: Path) -> None:
            from torchvision.datasets import inaturalist, utils

            copies = (staging.parent / name for name in ("train.tar.gz", "2021_train.tgz"))
            archive = next(filter(Path.exists, copies), fetched := staging / "train.tar.gz")
            if archive == fetched:
                self._check_room(staging, 1.01 * self.size)
                with self._explained(staging):
                    if not may_download.get():
                        raise RuntimeError
                    address, md5 = inaturalist.DATASET_URLS, inaturalist.DATASET_MD5
                    utils.download_url(
                        address["2021_train"], staging, archive.name, md5["2021_train"]
                    )
            _unpack_folders(archive, staging / folder, choose)
            fetched.unlink(missing_ok=True)

        return self._staged(root, folder, fill)

    def _staged(self, root: Location, folder: str, fill: Callable[[Path], None]) -> Location:
        """torchvision takes a half-unpacked folder for a whole one, so it works out of sight."""
        if (root / folder).exists():
            return root / folder
        with FileLock(self.local(root) / f".{self.dataset}.lock"):
            if not (root / folder).exists():
                staging = Path(root.path, f".{self.dataset}.partial")
                for unpacked in filter(Path.is_dir, staging.glob("*")):
                    shutil.rmtree(unpacked)  # An archive has a checksum, and so may stay.
                with needing_room(staging):
                    fill(staging)
                for made in sorted(staging.iterdir(), key=Path.is_dir):
                    made.replace(staging.parent / made.name)
                staging.rmdir()
        return root / folder

    def _check_room(self, staging: Path, needed: float) -> None:
        fetched = sum(file.stat().st_size for file in staging.glob("*"))
        free = shutil.disk_usage(staging.parent).free + fetched
        if may_download.get() and free < needed:
            raise UserError(
                f"Getting {self.dataset} needs about {decimal(int(needed))} in {staging.parent}, "
                f"which has {decimal(int(free))} free. Set `path` to a folder with room."
            )

    @contextmanager
    def _explained(self, root: Path) -> Iterator[None]:
        size = decimal(int(self.size))
        if allowed := may_download.get():
            logger.warning(f"Getting {self.dataset} (about {size}) in {root}.")
        try:
            with needing_room(root):
                yield
        except (OSError, RuntimeError) as error:
            if not allowed:
                raise UserError(
                    f"{self.dataset} is not here yet, and a dry run does not download it (about "
                    f"{size}). Run the sweep itself, or set `path` to your copy."
                ) from None
            raise UserError(
                f"Cannot download {self.dataset}: {error}. Get it another way, and set `path` to "
                f"the folder that torchvision.datasets.{self.dataset} would take as its root."
            ) from None


def _unpack_folders(
    archive: Path, target: Path, choose: Callable[[list[str]], Collection[str]]
) -> None:
    """Two passes: the choice depends on all the folders that there are."""
    try:
        with tarfile.open(archive) as tar:
            folders = {PurePosixPath(member.name).parent.name for member in tar if member.isfile()}
            wanted = set(choose(sorted(folders)))
            for member in filter(tarfile.TarInfo.isfile, tar):
                path = PurePosixPath(member.name)
                if path.parent.name in wanted and (stream := tar.extractfile(member)):
                    (folder := target / path.parent.name).mkdir(parents=True, exist_ok=True)
                    (folder / path.name).write_bytes(stream.read())
    except (tarfile.TarError, EOFError) as error:
        raise UserError(f"Cannot unpack {archive}: {error}. Get it again.") from None
