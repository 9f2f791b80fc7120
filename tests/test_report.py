"""The report in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import fobo
from support import BOX, minimize, sphere_with_gradient

pytestmark = pytest.mark.browser

# Playwright adds --no-sandbox itself. These keep Chromium from making network requests.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
MARKUP = "</script></title><img src=x onerror=\"document.title='run'\">&amp;'"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Without a chromium on the PATH, Playwright uses its own build.
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a page from a file, and checks afterwards that it loaded nothing and had no error."""
    path, pages, errors = tmp_path / "page.html", [], []

    def load(html, **options):
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: request.url == path.as_uri() or errors.append(request))
        page.on("console", errors.append)
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield load
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture(scope="module")
def study():
    return minimize(sphere_with_gradient, BOX, jac=True, budget=60).study


def sort_by(page, heading):
    """The numbers of the trials after a click on a heading."""
    page.get_by_role("button", name=heading).click()
    return [int(text) for text in page.locator(".sortable td:first-child").all_text_contents()]


def has_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_sections_are_ordered_and_have_charts(open_page, study):
    page = open_page(study.report())
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert sections == ["best", "baseline", "diagnostics", "parameters", "timeline", "trials"]
    assert f"in trial {study.best.number}" in page.inner_text("#best")
    assert str(study.advantage()) in page.inner_text("#baseline")
    assert page.locator("#parameters svg").count() == 5


def test_best_point_position_matches_axis_ticks(open_page, study):
    contour = open_page(study.report()).locator("#parameters .tall .chart")

    def get_center(element):
        box = element.bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    for axis, ticks in enumerate([".x-ticks", ".y-ticks"]):
        zero, one = (
            get_center(contour.locator(ticks).get_by_text(x, exact=True))[axis] for x in "01"
        )
        for mark in ".rings", "path.shade6":
            drawn = (get_center(contour.locator(mark))[axis] - zero) / (one - zero)
            assert drawn == pytest.approx(0.3, abs=0.03)


def test_table_sorts_by_exact_value_with_empty_cells_last(open_page):
    study = fobo.Study(BOX, method="sobol", seed=0)
    for value in [10, 1 + 2e-12, np.nan, -3, 1 + 1e-12, 9]:
        study.tell(study.ask(), value)
    page = open_page(study.report())
    assert sort_by(page, "value") == [3, 4, 1, 5, 0, 2]
    assert sort_by(page, "value") == [0, 5, 1, 4, 3, 2]


def test_table_sorts_inside_notebook_frame(open_page, study):
    frame = open_page(study.report()._repr_html_()).frame_locator("iframe")
    assert sort_by(frame, "value")[0] == study.best.number


def test_watched_page_updates_and_keeps_the_view(open_page, study, tmp_path):
    def replace_page(html):
        (tmp_path / "next.html").write_text(html, encoding="utf-8")
        (tmp_path / "next.html").replace(tmp_path / "page.html")

    # Selected text postpones the reload, however slowly this test runs.
    select_title = "getSelection().selectAllChildren(document.querySelector('h1'))"
    watched = study.report().replace("<body>", '<body data-refresh-ms="50">')
    page = open_page(watched.replace("</body>", f"<script>{select_title}</script></body>"))
    table = "document.querySelector('.long')"
    page.evaluate("document.querySelectorAll('.sortable th')[1].click()")
    page.evaluate(f"{table}.scrollTop = 200; scrollTo(0, 1234)")
    replace_page(study.report().replace("<h1>", "<h1 id='updated'>"))
    page.evaluate("getSelection().empty()")
    page.wait_for_selector("#updated")
    page.wait_for_load_state()
    assert page.evaluate(f"[scrollY, {table}.scrollTop]") == [1234, 200]
    assert page.locator(".sortable td").first.inner_text() == str(study.best.number)


def test_page_fits_phone_viewport_and_supports_dark_mode(open_page, study):
    def get_brightness(page, style):
        color = page.evaluate(f"getComputedStyle(document.body).{style}")
        return np.mean([int(part) for part in color[4:-1].split(",")])

    for scheme, sign in ("light", 1), ("dark", -1):
        page = open_page(study.report(), viewport=PHONE, color_scheme=scheme)
        assert not has_overflow(page)
        assert (
            sign * (get_brightness(page, "backgroundColor") - get_brightness(page, "color")) > 150
        )


def test_user_text_is_escaped(open_page, tmp_path):
    space = {MARKUP: fobo.Choice([MARKUP, "x" * 500]), f"<b>{MARKUP}": fobo.Float(0, 1)}
    study = fobo.Study(space, method="sobol", seed=0, store=tmp_path / "&lt;i&gt;.db")
    for _ in range(12):
        trial = study.ask()
        label, x = trial.params.values()
        study.tell(trial, x + (label != MARKUP), info={MARKUP: MARKUP})
    study.fail(study.ask(), MARKUP)
    page = open_page(study.report(), viewport=PHONE)
    assert page.title() == "&lt;i&gt;.db · fobo report"
    assert page.inner_text("#failures pre") == MARKUP
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert str(tmp_path) not in page.content()
    assert not has_overflow(page)


def test_long_table_shows_300_rows_and_sorts_all(open_page):
    study = fobo.Study(BOX, method="sobol", seed=0)
    for number in range(320):
        study.tell(study.ask(), 1 if number == 319 else np.nan)
    page = open_page(study.report())
    assert sort_by(page, "value")[0] == 319
    assert page.locator(".sortable tbody tr:visible").count() == 300
