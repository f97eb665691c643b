import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import normalize

from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.parts.shift import find_shift, shared_displacement


@pytest.fixture(scope="module")
def office(shared_data):
    table = pq.read_table(shared_data / "office.vit_s16_dino.parquet")
    vectors = normalize(np.stack(table["embedding"].to_numpy()).astype(np.float32))
    labels = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
    is_webcam = table["domain"].to_numpy() == "webcam"
    is_fitted = ~is_webcam & (np.random.default_rng(0).random(len(labels)) < 0.6)
    return vectors, labels, is_fitted, is_webcam


@pytest.mark.parametrize(
    ("known", "webcam_classes", "shop_classes", "is_shift"),
    [
        (10, range(10), [], True),
        (10, range(10), range(10), True),
        (10, [2, 5, 7], [], True),
        (10, [], range(10), False),
        (7, [], range(10), False),
        (9, [], [0, 1, 9], False),
        (1, range(10), [], False),
    ],
)
def test_a_new_camera_is_a_shift_and_a_new_class_is_not(
    office, known, webcam_classes, shop_classes, is_shift
):
    vectors, labels, is_fitted, is_webcam = office
    reference = is_fitted & (labels < known)
    batch = np.where(is_webcam, np.isin(labels, webcam_classes), np.isin(labels, shop_classes))
    shift = find_shift(vectors[reference], labels[reference], vectors[batch & ~is_fitted])
    assert shift.found == is_shift


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_only_a_displacement_that_the_classes_share_is_found(classes):
    rng, labels = np.random.default_rng(classes), np.repeat(np.arange(classes), 100)
    means, drift = rng.normal(size=(classes, 64)), 0.3 * rng.normal(size=64)
    known, batch = (means[labels] + rng.normal(size=(len(labels), 64)) for _ in range(2))

    def found(moved):
        return shared_displacement(*(WeightedSamples.of(rows, labels) for rows in (known, moved)))

    assert found(batch) is None
    assert found(batch + 0.3 * rng.normal(size=means.shape)[labels]) is None
    assert np.corrcoef(found(batch + drift)[0], drift)[0, 1] > 0.9
