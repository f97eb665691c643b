"""`restore` and `prune`: which version is current, and which are kept."""

from couq_dist.deploy import ledger
from couq_dist.deploy.labelling.journal import unfinished
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.transaction import changing
from couq_dist.deploy.versions import ModelFolder, Version, write_table
from couq_dist.errors import UserError
from couq_dist.io.location import Place


def list_versions(model: Place) -> dict[int, Version | None]:
    """Each version's record by its number, oldest first, and None for one that is damaged.

    Parameters
    ----------
    model : the model's folder, or its URI.

    Examples
    --------
    >>> couq_dist.list_versions("model")[1].event  # doctest: +SKIP
    'fitted on labelled'
    """
    folder = ModelFolder(model)
    folder.index()
    return {number: folder.version(number) for number in folder.numbers()}


def restore(model: Place, version: int | None = None) -> Version | None:
    """Make another version current, and return its record, unless that is damaged.

    Parameters
    ----------
    model : the model's folder.
    version : an earlier version, or a candidate. By default, the one that was current before.

    Examples
    --------
    >>> couq_dist.restore("model", 3).number  # doctest: +SKIP
    3
    """
    with changing(model) as transaction:
        folder = transaction.folder
        if version is None:
            record = folder.version(folder.current)
            if (version := record.previous if record else None) is None:
                raise UserError(
                    f"Version {folder.current} of {folder} records no previous version. "
                    "Name one of those that `couq restore --list` shows."
                )
        transaction.make_current(folder.chosen(version))
        return folder.version(version)


def prune(model: Place, keep: int) -> list[int]:
    """Delete old versions, and return their numbers. No label that the others have learnt is lost.

    The current version always stays, as does one that an unfinished adaptation began from.

    Parameters
    ----------
    model : the model's folder.
    keep : how many of the newest versions stay.

    Examples
    --------
    >>> couq_dist.prune("model", keep=3)  # doctest: +SKIP
    [1, 2]
    """
    if keep < 1:
        raise UserError(f"--keep is {keep}. Give the number of versions to keep, 1 or more.")
    with changing(model) as transaction:
        folder, numbers = transaction.folder, transaction.folder.numbers()
        adaptation = unfinished(folder)
        needed = {*numbers[-keep:], folder.current, adaptation and adaptation.version}
        for number in numbers:
            # The first release's versions hold only their own answers.
            if number in needed and not (file := folder.file(number, ledger.FILE)).exists():
                write_table(Ledger.read(folder, number).table, file.path)
        deleted = [number for number in numbers if number not in needed]
        for number in deleted:
            transaction.delete(number)
        return deleted
