import pytest

from couq_dist.deploy.labelling.doubts import doubt_about

PLANTS = ["Tomato_healthy", "Potato_healthy", "LeafMold", "rose"]


@pytest.mark.parametrize(
    ("name", "classes", "similar"),
    [
        ("healthy", PLANTS, ["Tomato_healthy", "Potato_healthy"]),
        ("healthy tom", PLANTS, ["Tomato_healthy"]),
        ("ro", PLANTS, ["rose"]),
        ("leaf_mold", PLANTS, ["LeafMold"]),
        ("roses", PLANTS, ["rose"]),
        ("unknown", PLANTS, []),
        ("N/A", PLANTS, []),
        ("*", PLANTS, []),
        ("1", PLANTS, []),
        ("7", ["007", "70"], ["007"]),
        ("2", ["type 2", "type 3"], ["type 2"]),
    ],
)
def test_likely_slips_are_doubted(name, classes, similar):
    assert doubt_about(name, classes).similar == similar


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("rust", PLANTS),
        ("3d dent", PLANTS),
        ("rose bud", PLANTS),
        ("2", ["20", "21", "rose"]),
        ("unknown", ["unknown"]),
        ("锈斑", ["划痕"]),
    ],
)
def test_other_names_need_no_confirming(name, classes):
    assert doubt_about(name, classes) is None
