"""Users' learners that keep less than the package's own."""

import numpy as np
import pytest

from couq_dist import Learner, OpenWorldClassifier, UserError, predict
from couq_dist.deploy.model import Model
from couq_dist.methods.saved import save_learner


class Means(Learner):
    """Keeps no exemplar."""

    kept = ("means", "labels")

    def learn_start(self, features, labels):
        self.labels = np.unique(labels)
        self.means = np.stack([features[labels == label].mean(axis=0) for label in self.labels])

    def learn_task(self, pool, budget):
        yield np.zeros(0, np.int64)

    def predict(self, features):
        return self.labels[np.linalg.norm(features[:, None] - self.means, axis=2).argmin(axis=1)]


class Forgetful(Means):
    """Does not learn the first class."""

    def learn_start(self, features, labels):
        self.memory.add(features[labels > 0], labels[labels > 0], self.rng)
        super().learn_start(self.memory.features, self.memory.labels)


@pytest.fixture(autouse=True)
def _importable(monkeypatch, request):
    monkeypatch.syspath_prepend(request.path.parent)


def test_a_learner_without_exemplars_classifies_and_flags_nothing(blobs, tmp_path):
    vectors, labels = blobs(["a", "b"], 20, seed=0)
    model = OpenWorldClassifier("test_own_methods:Means").fit(vectors, labels)
    assert model.partial_fit(*blobs(["c"], 5, seed=1)).score(vectors, labels) == 1
    model.save(tmp_path)
    assert {(row["novelty"], row["is_novel"]) for row in predict(-vectors, tmp_path)} == {
        (None, False)
    }


def test_one_stored_without_a_reference_opens_and_refuses_to_lose_its_classes(blobs):
    vectors, labels = blobs(["a", "b"], 20, seed=0)
    model = OpenWorldClassifier("test_own_methods:Means").fit(vectors, labels).model_
    extra = {"classes": ["a", "b"], "space": {}, "numbered": False, "copy_radius": 0.0}
    opened = Model.from_bytes(save_learner(model.method, model.learner, extra), model.backend)
    assert opened.predict(vectors) == labels.tolist()
    with pytest.raises(UserError, match="keeps no sample of 'a'"):
        opened.added(vectors[:1], ["c"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_forgotten_class_does_not_spoil_the_confidence_in_the_others(blobs):
    vectors, labels = blobs(["a", "b", "c"], 200, seed=0)
    model = OpenWorldClassifier("test_own_methods:Forgetful").fit(vectors, labels)
    probabilities = model.predict_proba(vectors[labels != "a"])
    assert probabilities[:, 0].max() == 0 and probabilities.max(axis=1).mean() > 0.99
