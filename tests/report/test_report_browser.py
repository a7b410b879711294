"""A reader's jobs on the page, in headless Chromium and Firefox."""

import csv
import io
import shutil
from contextlib import contextmanager, suppress
from itertools import combinations

import numpy as np
import pytest
from report_helpers import FORMULA, MARKUP, analysed

import sincell_sc as scs

pytest.importorskip("plotly")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
FLAGS = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
LAPTOP = {"width": 1366, "height": 640}
PHONE = {"width": 390, "height": 800}
MARKERS = "Markers of <u>kind"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    scs.report.write(analysed(), path, title=MARKUP)
    return path


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request, downloads):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if program is None:
        pytest.skip(f"needs {request.param} on PATH")
    preferences = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    firefox = {"channel": "moz-firefox", "firefox_user_prefs": preferences}
    options = {"downloads_path": downloads} | ({"args": FLAGS.split()} if request.param == "chromium" else firefox)
    with playwright.sync_playwright() as driver:
        try:
            browser = getattr(driver, request.param).launch(executable_path=program, **options)
            browser.new_context().close()
        except playwright.Error as error:
            if request.param == "chromium":
                raise
            pytest.skip(f"this playwright cannot drive this Firefox: {error.message.splitlines()[0]}")
        yield browser
        browser.close()


@contextmanager
def opening(browser, path, **options):
    page, problems = browser.new_page(**options), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url))
    page.goto(path.as_uri())
    settle(page)
    yield page, problems
    page.close()


@pytest.fixture(scope="module")
def laptop(browser, path):
    with opening(browser, path, viewport=LAPTOP) as opened:
        yield opened


@pytest.fixture
def page(laptop):
    page, problems = laptop
    page.evaluate("scrollTo(0, 0)")
    yield page
    settle(page)
    assert not problems
    assert page.evaluate("window.ran") is None and not page.locator("main img[src=x], main u").count()


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def state(page, expression):
    settle(page)
    return page.evaluate(expression)


def show(page, view, color):
    page.locator("#views").get_by_text(view, exact=True).click()
    page.select_option("#color", label=color)
    settle(page)


def positions(page):
    """Return the pixels of the map at which the cells are drawn."""
    return np.transpose(state(page, "[[...cellMap.drawn.x], [...cellMap.drawn.y]]"))


def picture(page):
    return state(page, "cellMap.canvas.toDataURL()")


def n_shown(page):
    return state(page, "cellMap.scene.shading.order.length")


def lonely_cell(page):
    """Return the name of the cell that lies farthest from all others, and where it is in the window."""
    points = positions(page)
    cell = np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].argmax()
    box = page.locator("#map").bounding_box()
    return page.evaluate("unpackJson(DATA.cells.names)")[cell], (points[cell] + [box["x"], box["y"]]).tolist()


def assert_labels_are_apart(page):
    labels = state(page, "cellMap.drawn.labels")
    size = page.locator("#map").bounding_box()
    assert len(labels) == state(page, "cellMap.view.marks.length")
    boxes = [(each["left"], each["top"], each["left"] + each["width"], each["top"] + each["height"]) for each in labels]
    for a, b in combinations(boxes, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    x, y = positions(page).T
    for left, top, right, bottom in boxes:
        assert left >= 0 and top >= 0 and right <= size["width"] + 1 and bottom <= size["height"] + 1
        assert np.sum((x > left) & (x < right) & (y > top) & (y < bottom)) <= 2


def drag(page):
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 190, steps=2)
    page.mouse.up()


def enter_gene(page, name):
    page.click("#gene")
    page.keyboard.type(f"{name}\n")


def column(page, section, heading):
    number = page.locator(f"#{section} th").all_text_contents().index(heading) + 1
    return page.locator(f"#{section} tbody td:nth-child({number})").all_text_contents()


def saved(page, button, downloads):
    """Return the file that a button saves. Firefox tells playwright of no download, so the folder is watched."""
    before = set(downloads.iterdir())
    page.click(button)
    for _ in range(600):
        new = set(downloads.iterdir()) - before
        with suppress(FileNotFoundError):
            if len(new) == 1 and (file := new.pop()).suffix not in {".part", ".crdownload"} and file.stat().st_size:
                return file.read_bytes()
        page.wait_for_timeout(50)
    pytest.fail(f"{button} saved nothing")


def saved_rows(page, downloads):
    return list(csv.DictReader(saved(page, "#genes .download", downloads).decode("utf-8-sig").splitlines()))


def plotted(page, expression):
    settle(page)
    return page.locator("#profile-chart").evaluate(f"plot => {expression}")


def test_the_first_screen_has_the_verdict_the_fates_and_the_whole_map(page):
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.inner_text("main h2") == "These cells form a trajectory."
    assert sorted(page.locator("#entries b").all_text_contents()) == [MARKUP, "b2"]
    for part in ("#entries", "#map", "#save"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= LAPTOP["height"]
    assert page.locator(".chart").nth(1).locator(".legendtext").all_text_contents() == ["These data", "Null"]
    assert page.locator(".chart .main-svg .trace").count() >= page.locator(".chart").count() == 6
    for link in page.locator("nav a").all():
        link.click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
    page.click("#settings summary")
    expect(page.locator("#settings dl")).to_contain_text("n_knots = 6")


def test_every_view_draws_every_cell_and_its_labels_apart(page):
    for view in page.locator("#views button").all_text_contents():
        show(page, view, "NMF group")
        size = page.locator("#map").bounding_box()
        points = positions(page)
        assert n_shown(page) == 240 and (points > 0).all() and (points < [size["width"], size["height"]]).all()
        assert_labels_are_apart(page)
        with_lines = picture(page)
        page.uncheck("#lines")
        assert picture(page) != with_lines and n_shown(page) == 240


@pytest.mark.parametrize("view", ["Branches", "3-D"])
def test_one_drag_moves_or_turns_and_that_outlasts_a_colour_until_reset(page, view):
    show(page, view, "Branch")
    before = positions(page)
    drag(page)
    page.select_option("#color", label="Pseudotime")
    moves = positions(page) - before
    if view == "3-D":
        assert np.ptp(moves, axis=0).min() > 5
    else:
        np.testing.assert_allclose(moves, np.tile([100, 40], (240, 1)), atol=1)
    page.click("#reset")
    np.testing.assert_allclose(positions(page), before, atol=1e-3)


def test_the_keyboard_pans_zooms_turns_and_names_a_cell(page):
    show(page, "Branches", "Branch")
    before = positions(page)
    page.focus("#map")
    page.keyboard.press("ArrowRight")
    assert ((positions(page) - before)[:, 0] < -10).all() and page.evaluate("scrollY") == 0
    page.keyboard.press("=")
    np.testing.assert_allclose(np.ptp(positions(page), axis=0), 1.4 * np.ptp(before, axis=0), rtol=1e-3)
    page.keyboard.press("0")
    np.testing.assert_allclose(positions(page), before, atol=1e-3)
    page.keyboard.press("Enter")
    expect(page.locator("#tip b")).to_contain_text("<i>")
    show(page, "3-D", "Branch")
    before = positions(page)
    page.press("#map", "ArrowRight")
    assert np.ptp(positions(page) - before, axis=0)[0] > 1


def test_hover_and_legend_show_names_as_text_and_reset_shows_hidden_groups(page):
    obs = analysed().obs
    show(page, "Branches", "<u>kind")
    assert page.locator("#legend button").all_text_contents() == ["b0", MARKUP, "b2"]
    name, place = lonely_cell(page)
    page.mouse.move(*place)
    expect(page.locator("#tip b")).to_have_text(name)
    expect(page.locator("#tip")).to_contain_text(f"<u>kind: {obs.at[name, '<u>kind']}")
    expect(page.locator("#tip")).to_contain_text(f"Branch: {obs.at[name, 'hierarchy_branch']}")
    page.locator("#legend button").first.click()
    assert n_shown(page) == sum(obs["<u>kind"] != "b0")
    page.click("#reset")
    assert n_shown(page) == 240 and not page.locator("#legend [aria-pressed=false]").count()


def test_the_gene_box_keeps_in_step_with_the_map(page):
    show(page, "Branches", "Pseudotime")
    expect(page.locator("#legend")).to_contain_text("SD of the noise")
    by_time = picture(page)
    for _ in range(2):
        enter_gene(page, "G7")
        expect(page.locator("#legend b")).to_have_text("g7 (log-normalised expression)")
        highest = state(page, "unpack(cellMap.color.values).then(values => Math.max(...values))")
        assert highest == pytest.approx(analysed()[:, "g7"].X.max(), 0.005) and picture(page) != by_time
        page.select_option("#color", label="Pseudotime")
        assert picture(page) == by_time and page.input_value("#gene") == ""
    enter_gene(page, "nothing")
    expect(page.locator("#gene-message")).to_contain_text("nothing is not among")
    expect(page.locator("#gene-message")).to_be_in_viewport(ratio=1)
    assert state(page, "new Set(cellMap.scene.shading.fills).size") == 1
    page.select_option("#color", label="Fate: b2")
    expect(page.locator("#legend")).to_have_text("Fate: b2 (probability)01")
    expect(page.locator("#gene-message")).to_be_hidden()


@pytest.mark.parametrize("button", ["#save", "#profile-save", "#switches .save >> nth=0"])
def test_a_saved_picture_carries_the_verdict(page, button, downloads):
    from matplotlib.image import imread

    page.evaluate(
        """() => {
          const prototype = CanvasRenderingContext2D.prototype, write = window.write ??= prototype.fillText;
          window.texts = [];
          prototype.fillText = function (...given) { texts.push(given[0]); write.apply(this, given); };
        }"""
    )
    pixels = imread(io.BytesIO(saved(page, button, downloads)))
    assert f"{MARKUP}: These cells form a trajectory." in " ".join(page.evaluate("texts"))
    assert (
        pixels.shape[1] > 2000
        and pixels[:100, :, :3].min() < 0.2
        and np.ptp(pixels[300:-300, :, :3], axis=2).max() > 0.3
    )


def test_the_gene_table_pages_sorts_searches_and_saves(page, downloads):
    table = scs.get.trend_test(analysed())
    page.select_option("#genes .which", index=0)
    page.click("#genes .next")
    assert column(page, "genes", "Gene") == list(table["gene"][12:24])
    page.click("#genes .previous")
    assert column(page, "genes", "Gene") == list(table["gene"][:12])
    for ascending in (False, True):
        page.locator("#genes th").get_by_text("log2 change").click()
        assert column(page, "genes", "Gene") == list(table.sort_values("log2fc", ascending=ascending)["gene"][:12])
    assert {row["Gene"] for row in saved_rows(page, downloads)} == set(table["gene"]) - {FORMULA} | {f"'{FORMULA}"}
    page.fill("#genes .search", "ONERROR")
    assert column(page, "genes", "Gene") == [MARKUP]
    page.fill("#genes .search", "G7, g10;g30 Gata9")
    assert sorted(column(page, "genes", "Gene")) == ["g10", "g30", "g7"]
    expect(page.locator("#genes .missing")).to_have_text("Not among the rows on this page: Gata9.")
    page.fill("#genes .search", "nothing")
    expect(page.locator("#genes .place")).to_have_text("No rows match")
    page.fill("#genes .search", "")
    page.select_option("#genes .choice select", label="b2")
    assert all(side.startswith("b2: ") for side in column(page, "genes", "Higher in"))


def test_a_group_is_chosen_or_searched_alone_and_a_search_ends_with_its_table(page, downloads):
    page.select_option("#genes .which", label="Markers of cluster (of_clusters)")
    page.fill("#genes .search", "0")
    rows = saved_rows(page, downloads)
    assert {row["Group"] for row in rows} == {"0"} and len(rows) == 120
    page.select_option("#genes .which", label=MARKERS)
    assert page.input_value("#genes .search") == "" and len(set(column(page, "genes", "Group"))) == 3
    page.select_option("#genes .choice select", label="b2")
    assert set(column(page, "genes", "Group")) == set(column(page, "genes", "Higher in")) == {"b2"}


def test_no_p_value_is_saved_as_0(browser, tmp_path, downloads):
    adata = scs.datasets.simulate("clusters", n_cells=3000, n_genes=30)
    adata.X[:, 0] = np.where(adata.obs["true_cluster"].cat.codes == 0, 3 + adata.X[:, 1] / 10, 0)
    scs.tl.markers(adata, "true_cluster")
    stored = scs.get.markers(adata)
    assert (stored["pvalue"] == 0).any()
    scs.report.write(adata, tmp_path / "page.html")
    with opening(browser, tmp_path / "page.html") as (page, problems):
        rows = saved_rows(page, downloads)
    assert not problems and min(float(row[name]) for row in rows for name in ("p", "Adjusted p")) > 0
    assert min(float(row["log10 p"]) for row in rows) == pytest.approx(stored["log10_pvalue"].min())


def test_a_click_on_a_gene_shows_its_trend_its_groups_or_its_switch(page):
    adata = analysed()
    page.select_option("#genes .which", index=0)
    page.fill("#genes .search", "sum(")
    page.click("#genes tbody button")
    curve = plotted(page, "plot.data.at(-1).y.map(Math.expm1)")
    assert curve == pytest.approx(list(scs.get.trends(adata, FORMULA, n_points=30)["mean"][-30:]), 0.005)
    page.select_option("#genes .which", label="Genes that switch on or off")
    times = scs.get.switches(adata, column(page, "genes", "Gene")[0])["time"].dropna()
    assert sorted(plotted(page, "plot.data.filter(trace => trace.error_x).map(trace => trace.x[0])")) == pytest.approx(
        sorted(times), 0.005
    )
    page.select_option("#genes .which", label=MARKERS)
    page.fill("#genes .search", "sum(")
    means = adata.to_df()[FORMULA].groupby(adata.obs["<u>kind"], observed=True).mean()
    assert plotted(page, "plot.data[0].x") == pytest.approx(list(means), 0.005)
    assert page.locator("#profile-chart .ytick text").all_text_contents() == list(means.index)
    page.click("#paint")
    expect(page.locator("#color option:checked")).to_have_text(f"Gene: {FORMULA}")
    assert page.input_value("#gene") == FORMULA


def test_a_gene_of_a_set_opens_in_its_table(page):
    assert sorted(column(page, "sets", "Gene set")) == [MARKUP, "rest"]
    page.select_option("#sets .which", index=1)
    page.fill("#sets .search", "rest")
    link = page.locator("#sets td.genes button").first
    link.click()
    expect(page.locator("#profile-name")).to_have_text(link.text_content())
    expect(page.locator("#profile-note")).to_contain_text("fitted mean")


def test_the_methods_are_copied_with_their_references(page):
    page.click("#copy")
    expect(page.locator("#copied")).to_contain_text("Copied")
    page.evaluate(
        "() => document.onpaste = event => { window.pasted = event.clipboardData.getData('text'); return false; }"
    )
    page.press("#sets .search", "ControlOrMeta+v")
    parts = page.locator("#paragraph p, #paragraph li").all_text_contents()
    assert page.evaluate("pasted") == "\n\n".join(parts) and "doi:" in parts[-1]


def test_on_a_phone_nothing_hides_the_cells_and_no_word_breaks(browser, path):
    with opening(browser, path, viewport=PHONE) as (page, problems):
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        box = page.locator("#map").bounding_box()
        assert box["width"] > 330 and page.locator("#legend").bounding_box()["y"] >= box["y"] + box["height"]
        assert_labels_are_apart(page)
        page.select_option("#genes .which", label=MARKERS)
        page.select_option("#genes .choice select", label="b2")
        lines = """cells => cells.map(cell => {
          const range = new Range();
          range.selectNodeContents(document.createTreeWalker(cell, NodeFilter.SHOW_TEXT).nextNode());
          return range.getClientRects().length;
        })"""
        assert set(page.locator("#genes tbody tr:first-child td").evaluate_all(lines)) == {1}
    assert not problems


def test_a_tap_names_a_cell_a_swipe_scrolls_and_two_fingers_zoom(browser, path):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be sent fingers")
    with opening(browser, path, viewport=PHONE, has_touch=True, is_mobile=True) as (page, problems):
        session = page.context.new_cdp_session(page)

        def touch(*steps):
            for number, fingers in enumerate(steps):
                points = [{"x": x, "y": y} for x, y in fingers]
                session.send(
                    "Input.dispatchTouchEvent", {"type": "touchMove" if number else "touchStart", "touchPoints": points}
                )
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        page.evaluate("cellMap.canvas.scrollIntoView()")
        name, (x, y) = lonely_cell(page)
        page.touchscreen.tap(x + 2, y + 2)
        expect(page.locator("#tip b")).to_have_text(name)
        before = positions(page)
        touch(*([(170 - 10 * step, 200), (220 + 10 * step, 200)] for step in range(6)))
        assert np.ptp(positions(page)[:, 0]) > 2 * np.ptp(before[:, 0])
        page.tap("#reset")
        for target in ("#map", "#switches .chart"):
            start = page.evaluate(f"document.querySelector('{target}').scrollIntoView(), scrollY")
            touch(*([(200, 220 - 25 * step)] for step in range(6)))
            page.wait_for_function(f"scrollY > {start} + 50")
        np.testing.assert_allclose(positions(page), before, atol=1e-3)
    assert not problems
