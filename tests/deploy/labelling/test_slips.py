"""Slips that people make at the page, in headless Chromium: none records what was not meant."""

import pytest
from playwright.sync_api import expect


def test_digits_are_part_of_a_name_like_any_other_character(visit, make_field, serve):
    served = serve(make_field(known=[*map(str, range(20, 30)), "100"], new=[]), images=False)
    person = visit(served)
    names = ["2", "rose", "2", "111", "3d dent", "20", "3"]
    for name in names:
        person.press(name, "Enter")
    assert served.answers == names
    chips = person.page.locator("#classes .clipped").all_text_contents()
    assert chips == ["2", "3", "3d dent", "111", "rose", *map(str, range(20, 30)), "100"]


def test_a_name_that_may_be_a_slip_is_never_recorded_unasked(visit, make_field, serve):
    served = serve(make_field(known=["Tomato_healthy", "Tomato_blight"], new=[]), images=False)
    person = visit(served)
    for name in ("healthy", "Tomato", "Tomato_helthy", "unknown", "1"):
        person.press(name, "Enter")
        expect(person.page.get_by_role("dialog")).to_contain_text(f"“{name}”")
        person.press("Escape")
        expect(person.page.locator("#name")).to_have_value(name)
        person.press("Escape")
    for name in ("Tomato", "unknown"):  # which could mean several things
        person.press(name, "Enter", "Enter", "Escape", "Escape")
    assert served.answers == []

    person.press("healthy", "Enter", "Enter", "tomato_BLIGHT", "Enter", "unknown", "Enter")
    person.click("Skip: I cannot tell")
    person.press("healthy", "Enter")
    person.click("Add “healthy”")
    assert served.answers == ["Tomato_healthy", "Tomato_blight", None, "healthy"]


def test_a_misspelt_class_does_not_catch_its_correction(visit, served):
    served.label(*["scratchess"] * 5)
    person = visit(served)
    person.press("Escape")
    person.click(served.state["answers"][2]["id"])
    person.press("scratches", "Enter", "Enter")
    assert served.answers == ["scratchess"] * 5
    person.click("Rename it to “scratches”")
    assert served.answers == ["scratches"] * 5


def test_the_same_keys_lead_to_the_same_class_all_through_a_run(visit, served):
    served.label("rust", "dent", "rust")
    person = visit(served)

    def leads():
        found = []
        for typed in ("r", "ru", "de", "la", "pa"):
            person.press(typed)
            found.append(person.cards[0])
            person.press("Escape")
        return found

    before = leads()
    person.press("lava", "Enter", "Escape")
    person.click(served.state["answers"][0]["id"])
    person.press("paint", "Enter", "Escape")
    assert served.answers == ["paint", "dent", "rust", "lava"]
    assert leads() == before == ["Forest", "rust", "dent", "Sea Lake", "Pasture"]


def test_spare_presses_after_the_last_answer_end_nothing(visit, field, serve):
    served = serve(field, budget=1)
    person = visit(served)
    person.press("Forest", "Enter", "Enter", "Enter", "Space", "F6", "ArrowRight")
    expect(person.page.get_by_role("heading", level=1)).to_have_text("That was the last question")
    person.click("See the result")
    person.press("Enter", "Control+Enter", "Control+Enter", "Space")
    assert served.answers == ["Forest"]


@pytest.mark.parametrize("target", [".card button", "#classes button", "#skip"])
def test_a_slow_double_click_and_a_spare_enter_answer_once(visit, served, target):
    person = visit(served)
    person.page.locator(target).first.hover()
    for count in (1, 2):
        person.page.mouse.down(click_count=count)
        person.page.mouse.up(click_count=count)
        person.look()
    person.press("Enter")
    assert len(served.answers) == 1


def test_a_key_that_bounces_or_is_held_answers_once(visit, served):
    person = visit(served)
    for _ in range(2):
        person.hurry("F6")
        person.wait()
    expect(person.page.locator("#hint")).to_contain_text("Not recorded")
    for _ in range(3):
        person.look()
        person.page.keyboard.down("F7")
    person.look()
    assert len(served.answers) == 2


def test_typing_ahead_of_a_late_reply_loses_no_letter_and_answers_nothing_unseen(visit, served):
    person, held = visit(served), []

    def late(*keys):
        person.page.route("**/answer", lambda route: held.append(route), times=1)
        with person.page.expect_request("**/answer"):
            person.hurry("Forest", "Enter")
        person.hurry(*keys)
        held.pop().continue_()
        person.look()

    late("leaf")
    person.press("_mold", "Enter")
    late("dent", "Enter", "rust", "Enter")
    assert served.answers == ["Forest", "leaf_mold", "Forest"]
    person.press("Enter")
    late("ArrowLeft")
    assert served.answers == ["Forest", "leaf_mold", "Forest", "rust"]


def test_a_tab_that_is_out_of_date_changes_and_saves_nothing(visit, served):
    served.label("Forest")
    asking, finishing = visit(served), visit(served)
    finishing.press("Control+Enter")
    served.label("Pasture")
    served.post("result")
    asking.press("F6")
    finishing.click("Save and finish")
    for person in (asking, finishing):
        expect(person.page.get_by_role("alert")).to_contain_text("Another tab")
    assert served.answers == ["Forest", "Pasture"]

    finishing.click("Update the result")
    finishing.click("Save and finish")
    assert served.outcome.result().labels_used == 2
    asking.press("F6")
    expect(asking.page.get_by_role("alert")).to_contain_text("a finished run shows its summary")
