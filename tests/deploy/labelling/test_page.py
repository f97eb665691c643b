"""The labelling page's screens, in headless Chromium."""

import shlex

import pytest
from playwright.sync_api import expect


def test_cards_search_skip_undo_and_redo(visit, served):
    person = visit(served)
    first, cards = person.look(), person.cards
    second = person.press("F7")
    third = person.press("ArrowRight")
    expect(person.page.locator("#budget")).to_have_text("11 of 12 labels left")
    assert served.answers == [cards[1], None]
    assert [person.press(key) for key in ("ArrowLeft", "Control+z")] == [second, first]
    assert [person.press(key) for key in ("Control+y", "Control+Shift+Z")] == [second, third]
    assert served.answers == [cards[1], None]

    person.press("lake", "F6", "stu", "Alt+6", "never mind", "Escape")
    person.press("e", "ArrowDown", "ArrowDown", "Enter")
    assert served.answers[2:] == ["Sea Lake", "Pasture", "Pasture"]


def test_the_cards_and_the_cue_tell_known_from_new(visit, served):
    person, seen = visit(served), {"Forest", "Sea Lake", "Pasture"}
    while asked := person.look():
        truth = served.field.truth[asked]
        assert (person.cards[0] == truth) == (truth in seen)
        if truth in ("River", "Highway"):
            expect(person.page.locator("#novelty")).to_contain_text("Looks novel")
        person.press(truth, "Enter")
        seen.add(truth)
    assert len(seen) == 5


def test_looking_at_answers_changes_none_and_several_are_corrected_at_once(visit, served):
    given = ["rust", "rust", "rust", "dent", "Forest"]
    served.label(*given)
    before, person = served.state, visit(served)
    ids = [answer["id"] for answer in before["answers"]]
    person.press("Escape")
    person.button(ids[3]).dblclick()
    expect(person.page.locator("#zoom img")).to_have_attribute("alt", ids[3])
    person.press("F6", "Escape")
    person.press("ArrowLeft", "ArrowRight", "Enter")
    person.click(ids[0])
    person.click(ids[1], modifiers=["Shift"])
    assert served.state == before

    person.press("Pasture", "Enter")
    assert served.answers == ["Pasture", "Pasture", *given[2:]]
    person.press("Control+z")
    assert served.answers == given
    assert person.press("Escape") == before["question"]["id"]


def test_an_added_class_is_renamed_and_merged(visit, served):
    served.label("dent", "rust", "dent", "Forest")
    person = visit(served)
    person.press("Escape")
    expect(person.button("Rename or merge")).to_have_count(2)
    for name in ("Dent", "dents", "rust"):
        person.click("Rename or merge")
        person.press(name, "Enter")
        assert served.answers == [name, "rust", name, "Forest"]


def test_any_picture_enlarges(visit, served):
    served.label(*"abcdefghi")  # so that cards and runners-up alike have pictures
    person = visit(served)
    for place in ("#query", "#neighbours", ".card", "#runners-up"):
        picture = person.page.locator(f"{place} img").first
        picture.click()
        enlarged = person.page.locator("#zoom img")
        expect(enlarged).to_have_attribute("alt", picture.get_attribute("alt"))
        expect(enlarged).to_have_js_property("naturalWidth", 8)
        assert enlarged.bounding_box()["height"] > 500
        person.press("Escape")
    person.press("Space")
    expect(person.page.locator("#zoom")).to_be_visible()
    assert served.answers == [*"abcdefghi"]


def test_a_hundred_classes_and_a_comparison_fit_on_a_laptop(visit, make_field, serve):
    field = make_field(known=[f"species {number}" for number in range(100)], new=[])
    served = serve(field, budget=4, images=False)
    person, likeliest = visit(served), list(dict(served.state["question"]["probabilities"]))
    runners_up = person.page.locator("#runners-up button")
    assert person.cards + runners_up.all_text_contents() == likeliest[:10]
    person.page.locator("#classes button").last.hover()
    expect(person.page.locator("#comparison")).to_contain_text("species 99")
    expect(person.page.locator(".card")).to_have_count(5)
    for part in ("#query", "#comparison", ".card >> nth=4", "#runners-up", "#name", "footer"):
        expect(person.page.locator(part)).to_be_in_viewport(ratio=0.99)
    person.press("ies 7")
    assert person.cards == [f"species {number}" for number in (7, 70, 71, 72, 73)]
    person.press("Escape", *["ArrowDown"] * 7)
    expect(person.page.locator("#comparison strong")).to_have_text(likeliest[6])
    person.press("Enter")
    assert served.answers == [likeliest[6]]


def test_the_result_can_be_corrected_and_extended_before_it_is_saved(visit, field, serve):
    served = serve(field, budget=4)
    while question := served.state["question"]:  # as someone who overlooks the highways
        truth = field.truth[question["id"]]
        served.label(None if truth == "Highway" else truth)
        if truth == "River":
            break
    person = visit(served)
    person.press("Control+Enter")
    expect(person.page.locator("#old-classes")).to_contain_text("100.0% before, 100.0% after")
    novel, rivers = (
        person.page.locator("section", has_text=title).locator("img")
        for title in ("Still novel", "River")
    )
    ids = [picture.get_attribute("alt") for picture in novel.all()]
    highway = next(id for id in ids if field.truth[id] == "Highway")
    expect(rivers).to_have_count(7)

    person.click(highway)
    person.press("Highway", "Enter")
    expect(person.button("Save and finish")).to_have_count(0)
    person.click("Update the result")
    expect(person.page.get_by_role("heading", level=1)).to_have_text("2 new classes")
    served.label_truly()
    person.page.reload()
    person.look()
    person.press("Control+Enter")
    asked, used = person.click("Label 5 more"), sum(map(bool, served.answers))
    while asked:
        asked = person.press(field.truth[asked], "Enter")
    person.press("Control+Enter")
    assert not (field.model / "versions/2").exists()
    person.click("Save and finish")
    assert served.outcome.result().labels_used == used + 5 == 9
    assert field.answers()[highway] == "Highway"
    assert field.accuracy() > 0.95


@pytest.mark.parametrize("candidate", [False, True])
def test_the_summary_is_frank_and_its_advice_works(visit, field, serve, couq, candidate):
    field.model = field.model.rename(field.folder / "my model")
    served = serve(field, candidate=candidate)
    deleted = served.state["question"]["id"]
    (field.folder / "images" / deleted).unlink()
    person = visit(served)
    expect(person.page.locator("#query")).to_contain_text("Deleted or unreadable")
    person.press("rust", "Enter", "Control+Enter")
    person.click("Save and finish early")
    expect(person.page.locator("body")).to_contain_text("ended early")
    expect(person.page.locator("body")).to_contain_text("Old classes, held out")
    labelled = person.page.locator("figure:has(.mark)")
    expect(labelled).to_have_text([f"{deleted} Deleted or unreadable labelled"])
    person.page.locator("img").first.click()
    assert person.page.locator("img").first.bounding_box()["height"] > 400

    served.outcome.result()
    assert couq(*shlex.split(person.page.text_content("code"))[1:])[0] == 0
    assert ("rust" in {row["label"] for row in field.predictions()}) == candidate


def test_the_next_adaptation_shows_no_guess_as_an_example(visit, field, serve):
    served = serve(field, budget=4)
    served.label_truly()
    served.finish()
    person = visit(serve(field, budget=5))
    person.press("River")
    shown = person.page.locator(".card img").evaluate_all("all => all.map(image => image.alt)")
    assert set(shown) == {id for id, name in field.answers().items() if name == "River"} != set()


def test_names_stay_text(visit, make_field, serve):
    known, new = "<b>known</b> & co", "<i>new</i>\"'"
    field = make_field(known=[known, "plain"], new=[new], id_pattern='<u title="{}">.png')
    served = serve(field, budget=4)
    person = visit(served)
    markup = person.page.locator("b, i, u")
    asked = person.press("<b>", "Enter")
    expect(markup).to_have_count(0)
    person.press("Escape", "Escape")
    while asked:
        asked = person.press(field.truth[asked], "Enter")
        expect(markup).to_have_count(0)
    for onward in ("See the result", "Save and finish"):
        person.click(onward)
        expect(person.page.locator("section strong").filter(has_text=new)).to_have_count(1)
        expect(markup).to_have_count(0)
    assert served.outcome.result().classes[0].name == new
