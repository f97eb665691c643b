import pytest

from couq_dist.data.names import near_duplicates, same_spelling


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("forest", "Forest"),
        ("sea lake", "SeaLake"),
        ("SEA-LAKE", "sea_lake"),
        ("7", "007"),
        ("7.0", "7"),
        ("cafe\u0301", "café"),
    ],
)
def test_other_spellings_are_the_same_name(typed, known):
    assert same_spelling(typed, known)
    assert near_duplicates(typed, ["Pasture", known]) == [known]


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("Forrest", "Forest"),
        ("Forset", "Forest"),
        ("rivers", "River"),
        ("anual crop", "AnnualCrop"),
        ("anualcrop", "AnnualCrop"),
    ],
)
def test_typos_are_near_but_not_the_same(typed, known):
    assert not same_spelling(typed, known)
    assert near_duplicates(typed, [known]) == [known]


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("house", "mouse"),
        ("vehicles_2", "vehicles_1"),
        ("defect_type_b", "defect_type_a"),
        ("n01440765", "n01440764"),
        ("PermanentCrop", "AnnualCrop"),
        ("C++", "C"),
        ("-1", "1"),
        ("70", "7"),
        ("1-2", "12"),
    ],
)
def test_distinct_names_stay_apart(typed, known):
    assert near_duplicates(typed, [known]) == []
