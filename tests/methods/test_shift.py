import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import normalize

from couq_dist.methods.parts.shift import find_shift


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
