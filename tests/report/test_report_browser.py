"""The page in headless Chromium, with every control used."""

import csv
import shutil

import pytest
from report_helpers import FORMULA, MARKUP, analysed

import sincell_sc as scs

pytest.importorskip("plotly")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    scs.report.write(analysed(), path, title=MARKUP)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS.split(), "--enable-unsafe-swiftshader"])
        page, problems = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url))
        page.goto(path.as_uri())
        yield page, problems
        browser.close()


@pytest.fixture
def page(opened):
    page, problems = opened
    settle(page)
    yield page
    settle(page)
    assert not problems
    assert page.evaluate("window.ran") is None and not page.locator("main img[src=x], main u").count()


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def show(page, view, color):
    page.locator("#views").get_by_text(view, exact=True).click()
    page.select_option("#color", label=color)
    settle(page)


def plotted(page, expression, target="map"):
    settle(page)
    return page.locator(f"#{target}").evaluate(f"plot => {expression}")


def column(page, section, number):
    return page.locator(f"#{section} tbody td:nth-child({number})").all_text_contents()


def test_it_opens_with_the_verdict_and_the_evidence(page):
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.inner_text("main h2") == "These cells form a trajectory."
    assert page.locator(".chart").nth(1).locator(".legendtext").all_text_contents() == ["These data", "Null"]
    for link in page.locator("nav a").all():
        link.click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
    page.click("#settings summary")
    expect(page.locator("#settings table")).to_contain_text("n_knots = 6")


def test_every_view_draws_every_cell(page):
    for view in page.locator("#views button").all_text_contents():
        show(page, view, "NMF group")
        assert plotted(page, "plot.data.flatMap(trace => trace.members ?? []).length") == 240
        assert plotted(page, "plot.data[0].type") == ("scatter3d" if view == "3-D" else "scatter")
        n_traces = plotted(page, "plot.data.length")
        page.uncheck("#lines")
        assert plotted(page, "plot.data.length") == 3 < n_traces


def test_the_3d_view_turns_and_resets(page):
    show(page, "3-D", "Branch")
    eye = "plot._fullLayout.scene._scene.getCamera().eye"
    before = plotted(page, eye)
    for _ in range(10):  # on a busy machine WebGL may not take the first drag
        drag(page)
        if plotted(page, "plot.layout.scene.camera.eye") != pytest.approx(before):
            break
    page.select_option("#color", label="Pseudotime")
    assert plotted(page, eye) != pytest.approx(before)
    page.click("#reset")
    assert plotted(page, eye) == pytest.approx(before)


def drag(page):
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 150)
    page.mouse.down()
    for step in range(1, 6):
        page.mouse.move(box["x"] + 400 + 40 * step, box["y"] + 150 + 30 * step)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 50)))")  # a turn takes frames
    page.mouse.up()


def test_zoom_survives_a_change_of_colour_until_reset(page):
    show(page, "Branches", "Branch")
    width = "plot.layout.xaxis.range[1] - plot.layout.xaxis.range[0]"
    whole = plotted(page, width)
    drag(page)
    page.select_option("#color", label="Pseudotime")
    assert plotted(page, width) < 0.7 * whole
    page.click("#reset")
    assert plotted(page, width) > 0.7 * whole


def test_hover_and_legend_show_names_as_text(page):
    show(page, "Branches", "<u>kind")
    assert page.locator("#map .legendtext").all_text_contents() == ["b0", MARKUP, "b2"]
    assert any(MARKUP in label for label in page.locator("#map .annotation-text").all_text_contents())
    page.locator("#map .scatterlayer .trace").nth(1).locator(".point").first.hover(force=True)
    expect(page.locator("#tip")).to_contain_text(f"<u>kind: {MARKUP}")
    cell = analysed().obs.loc[page.inner_text("#tip b")]
    expect(page.locator("#tip")).to_contain_text(f"Branch: {cell['hierarchy_branch']}")
    page.locator("#map .legendtoggle").first.click()
    expect(page.locator("#map .point")).to_have_count(sum(analysed().obs["<u>kind"] != "b0"))


def test_a_typed_gene_colours_the_cells(page):
    show(page, "Branches", MARKUP)
    assert page.text_content("#map .cbtitle") == MARKUP
    page.fill("#gene", "G7")
    page.press("#gene", "Enter")
    assert plotted(page, "Math.max(...plot.data[0].marker.color)") == pytest.approx(analysed()[:, "g7"].X.max(), 0.005)
    page.fill("#gene", "nothing")
    page.press("#gene", "Enter")
    expect(page.locator("#map-note")).to_contain_text("nothing is not among")
    with page.expect_download() as saved:
        page.click("#map .modebar-btn:last-child")
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")


def test_the_gene_table_pages_sorts_searches_and_saves(page):
    table = scs.get.trend_test(analysed())
    page.select_option("#genes .which", index=0)
    page.fill("#genes .search", "")
    page.click("#genes .next")
    assert column(page, "genes", 1) == list(table["gene"][12:24])
    page.click("#genes .previous")
    assert column(page, "genes", 1) == list(table["gene"][:12])
    for ascending in (False, True):
        page.locator("#genes th").get_by_text("log2 change").click()
        assert column(page, "genes", 1) == list(table.sort_values("log2fc", ascending=ascending)["gene"][:12])
    with page.expect_download() as saved:
        page.click("#genes .download")
    rows = list(csv.DictReader(saved.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert {row["Gene"] for row in rows} == set(table["gene"]) - {FORMULA} | {f"'{FORMULA}"}
    page.fill("#genes .search", "ONERROR")
    assert column(page, "genes", 1) == [MARKUP]
    page.fill("#genes .search", "no such gene")
    expect(page.locator("#genes .place")).to_have_text("No rows match")


def test_a_click_on_a_gene_shows_its_trend_or_its_groups(page):
    adata = analysed()
    page.fill("#genes .search", "sum(")
    page.select_option("#genes .which", index=0)
    page.click("#genes tbody button")
    curve = plotted(page, "plot.data.at(-1).y.map(Math.expm1)", "profile-chart")
    assert curve == pytest.approx(list(scs.get.trends(adata, FORMULA, n_points=30)["mean"][-30:]), 0.005)
    page.select_option("#genes .which", label="Markers of <u>kind")
    means = adata.to_df()[FORMULA].groupby(adata.obs["<u>kind"], observed=True).mean()
    assert plotted(page, "plot.data[0].y", "profile-chart") == pytest.approx(list(means), 0.005)
    assert page.locator("#profile-chart .xtick text").all_text_contents() == list(means.index)
    page.click("#paint")
    expect(page.locator("#color option:checked")).to_have_text(FORMULA)


def test_a_gene_of_a_set_opens_in_its_table(page):
    assert sorted(column(page, "sets", 1)) == [MARKUP, "rest"]
    page.select_option("#sets .which", index=1)
    page.fill("#sets .search", "rest")
    link = page.locator("#sets td.genes button").first
    link.click()
    expect(page.locator("#profile-name")).to_have_text(link.text_content())
    expect(page.locator("#profile-note")).to_contain_text("fitted mean")


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 390")
    page.set_viewport_size({"width": 1280, "height": 900})
