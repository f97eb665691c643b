import re
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

import couq_dist

LAPTOP = {"width": 1366, "height": 640}


def draw_images(field):
    """Each image's red value is its row."""
    for row, id in enumerate(field.truth):
        (field.folder / "images" / id).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (row % 256, 90, 160)).save(field.folder / "images" / id, "PNG")
    return field.folder / "images"


class Served:
    """A field's labelling page, served by a thread."""

    def __init__(self, field, budget=12, images=True, **options):
        self.field, address = field, Future()
        pool = couq_dist.Input(field.pool, images=draw_images(field) if images else None)
        self.outcome = ThreadPoolExecutor(1).submit(
            couq_dist.adapt, pool, field.model, budget, announce=address.set_result, **options
        )
        self.url = wait([address, self.outcome], return_when=FIRST_COMPLETED).done.pop().result()
        self.session = requests.Session()
        self.session.trust_env = False

    def get(self, path):
        return self.session.get(self.url + path)

    def post(self, path, **move):
        return self.session.post(self.url + path, json={"turn": self.state["turn"], **move})

    @property
    def state(self):
        return self.get("state").json()

    @property
    def answers(self):
        return [answer["name"] for answer in self.state["answers"]]

    def label(self, *names):
        for name in names:
            rows = [self.state["question"]["row"]]
            self.post("answer", rows=rows, name=name, confirmed=True).raise_for_status()

    def label_truly(self):
        while question := self.state["question"]:
            self.label(self.field.truth[question["id"]])

    def finish(self):
        self.post("result")
        self.post("finish")
        return self.outcome.result()


@pytest.fixture
def serve():
    started = []
    yield lambda *given, **options: started.append(Served(*given, **options)) or started[-1]
    for served in started:
        if not served.outcome.done():
            served.finish()


@pytest.fixture
def served(serve, field):
    return serve(field)


class Person:
    """Someone at a tab. The page's clock moves only when they look, however slow the machine."""

    def __init__(self, page, url):
        self.page = page
        page.add_init_script("window.elapsed = 0; performance.now = () => elapsed")
        page.goto(url)
        self.look()

    def wait(self):
        expect(self.page.locator("body.busy")).to_have_count(0)

    def look(self):
        """Gives the id in question, if there is one on the screen."""
        self.wait()
        return self.page.evaluate("elapsed += 1000, document.querySelector('#asked')?.textContent")

    def hurry(self, *keys):
        for key in keys:
            is_named = re.fullmatch(r"Enter|Escape|Space|Tab|F\d+|Arrow\w+|\w+\+.+", key)
            (self.page.keyboard.press if is_named else self.page.keyboard.type)(key)

    def press(self, *keys):
        for key in keys:
            self.hurry(key)
            asked = self.look()
        return asked

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def click(self, name, **options):
        self.button(name).first.click(**options)
        return self.look()

    @property
    def cards(self):
        return self.page.locator(".card strong").all_text_contents()


@pytest.fixture
def visit(browser):
    """Opens an address, or a `Served`, in a new tab of a laptop's size."""
    with browser.new_context(viewport=LAPTOP) as context:
        context.set_default_timeout(60_000)
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        yield lambda run: Person(context.new_page(), getattr(run, "url", run))
        assert not errors
