"""The versions of what the package stores. Every reader takes all versions up to these."""

from typing import NamedTuple

from couq_dist.errors import UserError


class Format(NamedTuple):
    name: str
    version: int

    def check(self, found: int, place: object) -> None:
        if found > self.version:
            raise UserError(
                f"{place} has {self.name} format {found}, from a newer couq-dist. This one reads "
                f"up to {self.version}. Upgrade couq-dist."
            )


FEATURES = Format("feature", 1)
RESULTS = Format("result", 2)
MODELS = Format("model", 1)
LEARNERS = Format("learner", 2)
JOB_LOGS = Format("log", 1)
