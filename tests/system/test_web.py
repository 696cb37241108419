"""The web page in headless Chromium, on the known scene and on the real daemon."""

import gzip
import json
from urllib.parse import urlencode

import pytest
from browser import FLAME, chromium, page_with_rows, wide_rows
from harness import NOBODY, wait_for
from scene import Scene, scene_fixture  # noqa: F401
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

CALLERS, CALLEES = ".sandwich .flame:nth-child(2)", ".sandwich .flame:last-child"
BLUE, ORANGE = [0x4C, 0x8F, 0xDB, 255], [0xF0, 0xA0, 0x3C, 255]


@pytest.fixture(scope="module")
def browser():
    with chromium() as page:
        yield page


@pytest.fixture
def page(browser):
    yield browser
    browser.run("try { localStorage.clear(); sessionStorage.clear() } catch {}")
    browser.driver.get("about:blank")
    # A refusal by perfd is logged too, and the tests that provoke one look at the page's words.
    assert [error for error in browser.errors() if "Failed to load resource" not in error] == []


def span(scene, first, end=None):
    return "{from}-{until}".format(**scene.minutes(first, end))


def across(page, fraction):
    """From a fraction of the timeline's plot to one of its canvas."""
    width = page.find("#timeline").size["width"]
    return (52 + fraction * (width - 62)) / width


def drag(page, start, end):
    actions = page.point("#timeline", across(page, start), 60).click_and_hold()
    page.point("#timeline", across(page, end), 60, actions).release().perform()
    page.settle()


def test_the_first_view(page, scene):
    page.open(scene.url, range=span(scene, 0))
    assert page.text("#extent").endswith("0.41 cores · 2,460 samples")
    assert page.rows("#groups") == [
        ["webnginx:1", "0.300", "73.2%", "33.3%", "0.50", "6 s"],
        ["dbredis:7", "0.100", "24.4%", "0.0%", "", ""],
        ["(host)", "0.010", "2.4%", "0.0%", "", ""],
    ]
    assert page.rows(".functions")[0] == ["parse", "48.8%", "48.8%"]
    assert ["main", "0.0%", "97.6%"] in page.rows(".functions")
    assert [page.frame_at(0.1, depth) for depth in range(6)] == [
        "total",
        "nginx",
        "main",
        "handle",
        "parse",
        None,
    ]

    assert page.frame_at(0.6, 4) == "sys_write"
    assert page.rows(".tooltip") == [
        ["Total", "6 s", "24.4%"],
        ["Self", "6 s", "24.4%"],
        ["Cores", "0.100"],
        ["Samples", "600"],
        ["In", "[kernel]", "kernel"],
    ]
    (user_red, _, user_blue), (kernel_red, _, kernel_blue) = page.frame_color(0.1, 4), page.frame_color(
        0.6, 4
    )
    assert user_red > user_blue and kernel_red < kernel_blue

    resources = page.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert resources and all(name.startswith(f"{scene.url}/") for name in resources)
    assert page.errors() == []


def test_the_timeline_shows_bands_limits_throttling_and_gaps(page, scene):
    page.open(scene.url, range=span(scene, 0, 3))
    floor = page.find("#timeline").size["height"] - 30
    core = (floor - 10) / 0.8  # The axis ends at 0.8.

    def at(fraction, cores):
        return page.pixel("#timeline", across(page, fraction), floor - cores * core)

    assert [at(0.1, 0.25), at(0.1, 0.35), at(0.9, 0.45), at(0.9, 0.55)] == [BLUE, ORANGE, BLUE, ORANGE]
    assert any(at(0.1 + i / 500, 0.5 + j / core)[3] for i in range(4) for j in (-1, 0, 1)), "the limit"
    red, green, _, alpha = at(0.1, -6 / core)
    assert alpha and red > 2 * green and at(0.5, -6 / core)[3] == 0, "the throttling"

    page.point("#timeline", across(page, 0.1), 60).perform()
    assert page.rows(".tooltip")[-3:] == [
        ["web", "0.300"],
        ["web: limit", "0.500"],
        ["web: throttled", "100 ms"],
    ]
    page.point("#timeline", across(page, 0.5), 60).perform()
    assert page.rows(".tooltip") == [["perfd was not sampling"]]


def test_dragging_chooses_a_time(page, scene):
    page.open(scene.url, range=span(scene, 0, 3))
    drag(page, 0.9, 0.75)
    start, end = (int(time) - scene.begin for time in page.state["span"][0].split("-"))
    assert abs(start - 135) <= 1 and abs(end - 163) <= 1
    assert page.rows("#groups")[0][1] == "0.500"

    page.click("Zoom in")
    assert page.state == {"range": [f"{scene.begin + start}-{scene.begin + end}"]}


def test_from_container_to_process_to_thread_and_back(page, scene):
    page.open(scene.url, range=span(scene, 0))
    page.click("web", "#groups")
    assert page.rows("#groups") == [["nginx 100", "0.300", "100.0%", "33.3%"]]
    assert page.find("#restraints").is_displayed()
    page.click("nginx", "#groups")
    assert Select(page.find("#by")).first_selected_option.text == "thread"

    page.driver.refresh()
    page.settle()
    assert page.text("#path").split("\n") == ["Whole host", "web", "nginx 100"]
    assert page.rows(".functions")[0] == ["parse", "66.7%", "66.7%"]

    page.driver.back()
    wait_for(lambda: page.rows("#groups")[0][0] == "nginx 100")
    page.click("Whole host")
    assert len(page.rows("#groups")) == 3 and "step" not in page.state


def test_tables_sort(page, scene):
    page.open(scene.url, range=span(scene, 0))
    page.click("Name")
    assert [row[0][:2] for row in page.rows("#groups")] == ["(h", "db", "we"]
    page.click("Name")
    assert [row[0][:2] for row in page.rows("#groups")] == ["we", "db", "(h"]
    page.click("Total", ".functions")
    assert [row[0] for row in page.rows(".functions")[:3]] == ["main", "handle", "parse"]


def test_zoom_and_search(page, scene):
    page.open(scene.url, range=span(scene, 0))
    page.point_at_frame(0.85, 2).click().perform()
    wait_for(lambda: page.frame_at(0.02, 3) == "dictFind")
    assert page.state["zoom"] == ["redis", "main"]

    page.driver.refresh()
    page.settle()
    assert page.frame_at(0.02, 3) == "dictFind"
    page.click("Reset zoom")
    wait_for(lambda: page.frame_at(0.02, 3) == "handle")

    plain = page.frame_color(0.1, 4)
    page.press("/", "HANDLE|parse")
    assert page.text(".explorer output") == "73.2% of the total"
    assert [row[0] for row in page.rows(".functions")] == ["parse", "handle"]
    assert plain != page.frame_color(0.1, 4) == page.frame_color(0.1, 3) != page.frame_color(0.1, 2)

    for search, words in (
        ("f<[u8", "2.4% of the total"),
        ("[truncated]", "2.4% of the total"),
        ("zz", "No match"),
    ):
        page.open(scene.url, range=span(scene, 0), search=search)
        assert page.text(".explorer output") == words


def test_callers(page, scene):
    page.open(scene.url, range=span(scene, 0))
    page.point_at_frame(0.1, 2).context_click().perform()
    page.settle()
    bottom = page.find(CALLERS).size["height"] / 20 - 1

    assert page.frame_at(0.1, bottom, CALLERS) == "main"
    assert [page.frame_at(x, bottom - 1, CALLERS) for x in (0.73, 0.77)] == ["nginx", "redis"]
    assert [page.frame_at(x, 1, CALLEES) for x in (0.73, 0.77)] == ["handle", "dictFind"]
    page.click("Close", ".sandwich")
    assert page.find(FLAME).is_displayed()


def test_a_diff_is_per_second_and_red_or_blue(page, scene):
    short = f"{scene.begin + 120}-{scene.begin + 140}"
    page.open(scene.url, range=span(scene, 0, 3), base=span(scene, 0), span=short)
    assert page.rows(".functions")[0] == ["parse", "0.200", "0.400", "+0.200"]
    assert page.rows(".functions")[1][3] == "~+0.000"
    assert page.frame_at(0.1, 3) == "parse" and page.rows(".tooltip")[2] == ["Change", "+0.200 cores"]
    red, _, blue = page.frame_color(0.1, 3)
    assert red > blue + 50 and len(set(page.frame_color(0.7, 3))) == 1

    page.open(scene.url, range=span(scene, 0, 3), base=short, span=span(scene, 0))
    red, _, blue = page.frame_color(0.1, 3)
    assert blue > red + 50


def test_choosing_the_ranges_to_compare(page, scene):
    page.open(scene.url, range=span(scene, 0, 4))
    page.click("Compare")
    assert (page.state["base"], page.state["span"]) == ([span(scene, 0, 2)], [span(scene, 2, 4)])
    page.click("Drag the base")
    drag(page, 0.3, 0.45)
    assert page.state["span"] == [span(scene, 2, 4)]
    assert "The base has no samples" in page.text("#caveats")


def test_the_keyboard_alone(page, scene):
    page.open(scene.url, range=span(scene, 0))
    page.press("g", Keys.DOWN, Keys.ENTER)
    assert page.state["path"] == ["db"]
    page.press("u")
    page.press("f", Keys.DOWN, Keys.DOWN, Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.state["zoom"] == ["nginx", "main", "handle", "sys_write"]
    page.press("c")
    assert page.state["callers"] == ["sys_write"]
    page.press("s", Keys.LEFT, Keys.LEFT)
    assert page.state["span"] == [f"{scene.begin + 54}-{scene.begin + 57}"]
    page.press("?")
    assert page.find("#help").is_displayed()


def test_events_and_filters(page, scene):
    page.open(scene.url, range=span(scene, 0))
    page.find("#match").send_keys('comm!="nginx"', Keys.ENTER)
    page.settle()
    page.find("#focus").send_keys("dict", Keys.ENTER)
    page.settle()
    assert [row[1] for row in page.rows("#groups")] == ["0.100"]

    Select(page.find("#event")).select_by_value("my-probe")
    page.settle()
    assert page.rows("#groups")[0][:2] == ["dbredis:7", "12K"]
    assert page.rows(".functions")[0] == ["dictFind", "100.0%", "100.0%"]


def test_live_refresh_keeps_the_zoom(page, scene):
    page.open(scene.url, last=60, zoom="redis")
    page.click("Live")
    first = page.text("#extent")
    wait_for(lambda: page.text("#extent") != first)
    page.settle()
    assert page.frame_at(0.02, 3) == "dictFind"


def test_downloads(page, scene):
    page.open(scene.url, range=span(scene, 0), match='container="db"')

    def fetch(title, name):
        page.click("Download")
        page.click(title, "#formats")
        return wait_for(lambda: (page.downloads / name).exists() and (page.downloads / name).read_bytes())

    assert fetch("Folded", "perfd-cpu.folded") == b"redis;main;dictFind 600\n"
    assert b"dictFind" in gzip.decompress(fetch("pprof", "perfd-cpu.pb.gz"))
    assert json.loads(fetch("JSON", "perfd-cpu.json"))["samples"] == 600
    assert b"dictFind" in fetch("Flame graph", "perfd-cpu.html")


def test_light_and_dark(page, scene):
    def look():
        return page.run("return getComputedStyle(document.body).backgroundColor"), page.frame_color(0.1, 2)

    page.open(scene.url, range=span(scene, 0))
    first = look()
    page.press("t")
    second = look()
    assert first[0] != second[0] and first[1] != second[1]
    page.open(scene.url, range=span(scene, 0))
    assert look() == second


def test_empty_and_wrong_selections(page, scene):
    page.open(scene.url, range=span(scene, 1))
    assert "perfd was not sampling in this range" in page.text(".message")
    page.open(scene.url, match='pid="1"')
    page.click("Clear the filters")
    assert len(page.rows("#groups")) == 3

    page.open(scene.url, match='namespace="a"')
    assert "k8s_namespace" in page.text(".message")
    page.click("Start over")
    wait_for(lambda: page.find(FLAME).is_displayed())

    page.open(scene.url, span="x", base="1-", last="soon", view="<b>", zoom="absent", function_sort="?")
    assert page.frame_at(0.1, 1) == "nginx"


def test_perfd_going_away_and_coming_back(page):
    with Scene() as scene:
        page.open(scene.url)
        scene.stop()
        page.click("Refresh")
        assert "perfd is not answering" in page.text(".message")
        scene.start()
        page.click("Try again")
        assert page.frame_at(0.1, 1) == "nginx"


def test_without_access_totals_show_and_the_token_unlocks(scene):
    with chromium(NOBODY) as page:
        page.open(scene.url, range=span(scene, 0))
        assert page.rows("#groups")[0][1] == "0.300"
        assert "sudo perfctl token" in page.text(".message") and "parse" not in page.text("body")
        assert page.errors() == []

        page.find(".message input").send_keys("wrong", Keys.ENTER)
        page.settle()
        assert "No access" in page.text(".message")
        page.find(".message input").send_keys(scene.token, Keys.ENTER)
        page.settle()
        assert page.frame_at(0.1, 4) == "parse"
        assert scene.token not in page.driver.current_url


@pytest.mark.parametrize("name", ["<script>a=1//", "</script><img>"])
def test_a_process_named_like_a_script_tag(page, daemon, container, workload, tmp_path, name):
    def assert_only_text(scripts):
        assert page.frame_at(0.5, 1) == name
        assert page.run("return [document.scripts.length, window.a, document.images.length < 2]") == [
            scripts,
            None,
            True,
        ]

    box = container()
    box.spawn(workload("chain"), 0.5, "plain", name)
    daemon.wait_for_stacks(100, "inner", cgroup=box.cgroup, comm=name)

    page.open(daemon.url, match=f'cgroup="{box.cgroup}"', by="comm")
    page.click(name, "#groups")
    assert page.text("#path strong") == name and page.driver.title.startswith(name)
    assert page.rows(".functions")[0][0] == "inner"
    assert_only_text(scripts=1)

    daemon.perfctl("profile", "--cgroup", box.cgroup, "--comm", name, "-o", tmp_path / "a.html")
    page.open((tmp_path / "a.html").as_uri())
    assert f"comm={name}" in page.text("h1")
    assert_only_text(scripts=2)


def test_hostile_cgroups_and_functions(page, scene):
    page.open(scene.url, range=span(scene, 0), by="cgroup")
    page.click("/odd", "#groups")
    assert page.rows("#groups")[0][0] == '</script>;"\\u{a} 300'
    assert page.frame_at(0.5, 3) == 'f<[u8; 4]>\\u{a}"é\\u{1b}</script>'


def test_the_standalone_page_needs_no_server(page, scene, tmp_path):
    scene.perfctl(
        "profile",
        "--container",
        "web",
        "--until",
        scene.begin + 60,
        "--from",
        scene.begin,
        "-o",
        tmp_path / "web.html",
    )
    served = f"{scene.url}/profile?{urlencode({'format': 'html', 'container': 'web', **scene.minutes(0)})}"

    for url in ((tmp_path / "web.html").as_uri(), served):
        page.open(url)
        assert page.rows(".functions")[:2] == [["parse", "66.7%", "66.7%"], ["sys_write", "33.3%", "33.3%"]]
        page.point_at_frame(0.9, 4).click().perform()
        wait_for(lambda: page.frame_at(0.02, 4) == "sys_write")
        assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_drawing_costs_what_is_visible(page, scene, tmp_path):
    page.open(page_with_rows(scene, wide_rows(50_000), tmp_path))
    boxes = page.run(
        """let boxes = 0;
        CanvasRenderingContext2D.prototype.fillRect = () => boxes++;
        document.querySelector(arguments[0]).dispatchEvent(new Event('scroll'));
        return boxes""",
        FLAME,
    )
    assert 100 < boxes < 10_000


def test_very_deep_recursion(page, scene, tmp_path):
    row = {"value": 10, "self": 0, "samples": 10, "kind": "native"}
    rows = [{**row, "level": level, "label": "ab"[level % 2]} for level in range(20_000)]
    rows[0]["kind"], rows[-1]["self"] = "root", 10

    page.open(page_with_rows(scene, rows, tmp_path))
    assert page.rows(".functions") == [["b", "100.0%", "100.0%"], ["a", "0.0%", "100.0%"]]
    page.run("document.querySelector(arguments[0]).scrollTop = 1e9", FLAME)
    page.settle()
    assert page.frame_at(0.5, page.find(FLAME).size["height"] / 20 - 1) == "b"
    assert page.rows(".tooltip")[1][2] == "100.0%"
    page.click("a", ".functions")
    assert page.frame_at(0.5, 1, CALLEES) == "b"
