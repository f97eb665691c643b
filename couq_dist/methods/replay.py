"""Experience replay, and the two bounds that need nothing more: random queries and every label."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from couq_dist.compute.backend import Array, Flags, Ints
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.heads import Head
from couq_dist.methods.parts.kernel_head import RIDGE, KernelHead
from couq_dist.methods.parts.labels import PoolLabels, Rounds
from couq_dist.methods.parts.prototype_memory import PrototypeMemory
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.parts.space import Space

if TYPE_CHECKING:
    from couq_dist.methods.parts.perceptron import Perceptron


class PerceptronSettings(Settings):
    hidden: int = Field(default=4096, ge=1)
    steps: int = Field(default=100, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)

    def perceptron(self) -> "Perceptron":
        from couq_dist.methods.parts.perceptron import Perceptron

        return Perceptron(self.hidden, self.steps, self.learning_rate)

    def build_head(self) -> Head:
        return self.perceptron()


class ReplaySettings(PerceptronSettings):
    head: Literal["perceptron", "kernel"] = "perceptron"
    ridge: float = Field(default=RIDGE, gt=0)

    def build_head(self) -> Head:
        if self.head == "kernel":
            return KernelHead(Space(), ridge=self.ridge, buffer=self.buffer)
        return self.perceptron()


class MemorySettings(Settings):
    memory: Literal["random", "prototypes"] = "random"


class ClassifierSettings(ReplaySettings, MemorySettings):
    @model_validator(mode="after")
    def _head_takes_weights(self) -> Self:
        if self.memory == "prototypes" and self.head != "kernel":
            raise ValueError("memory: prototypes needs head: kernel, which weighs its samples")
        return self


class ReplayLearner(Learner):
    """Trains its head on each task's labelled samples together with the exemplars."""

    settings: PerceptronSettings
    settings_model: ClassVar[type[Settings]] = ClassifierSettings
    start_settings: ClassVar[tuple[str, ...]] = tuple(ClassifierSettings.model_fields)
    kept: ClassVar[tuple[str, ...]] = ("head",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.head = self.settings.build_head()
        if isinstance(self.settings, MemorySettings) and self.settings.memory == "prototypes":
            self.memory = PrototypeMemory(self.settings.buffer, merges=True)

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.replay(features, labels)

    def replay(self, features: Array, labels: Ints, held_out: Flags | None = None) -> None:
        if not (isinstance(self.memory, PrototypeMemory) and isinstance(self.head, KernelHead)):
            self.head.train(*self.memory.joined(features, labels), self.rng)
            self.memory.add(features, labels, self.rng, held_out)
        elif len(labels):
            self.memory.absorb_labelled(features, labels, self.head.space, self.rng)
            self.head.solve(self.head.space.embedded(self.memory.samples), self.rng)

    def replay_pool(self, pool: Array, known: PoolLabels) -> None:
        rows = known.labelled_rows
        self.replay(pool[rows], known.labels[rows])

    def predict(self, features: Array) -> Ints:
        return self.head.predict(features)

    def outputs(self, features: Array) -> tuple[Ints, Array]:
        return self.head.classes, self.head.outputs(features)


class RandomQueries(ReplayLearner):
    def learn_task(self, pool: Array, budget: int) -> Rounds:
        known = PoolLabels(len(pool))
        yield from known.ask(self.rng.permutation(len(pool))[:budget])
        self.replay_pool(pool, known)


class OracleSettings(ClassifierSettings):
    @property
    def upper_bound(self) -> bool:
        return True


class Oracle(ReplayLearner):
    settings: OracleSettings
    settings_model = OracleSettings
    uses_budget = False

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        known = PoolLabels(len(pool))
        yield from known.ask(known.open_rows)
        self.replay_pool(pool, known)
