"""Headless Chromium, and the page as a user sees it."""

import contextlib
import json
import os
import random
import shutil
import tempfile
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from harness import Spawner, free_port, wait_for
from selenium import webdriver
from selenium.webdriver.chromium.remote_connection import ChromiumRemoteConnection
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.utils import is_connectable

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1440,1000",
]
ROW_HEIGHT = 20
FLAME = ".panes > .flame"


class Page:
    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads

    def open(self, url, **state):
        self.driver.get("about:blank")
        self.driver.get(f"{url}#{urlencode(state, doseq=True)}")
        self.settle()

    def settle(self):
        """Waits for the answers that were asked for, and for them to be drawn."""
        wait_for(lambda: self.run("return document.body.ariaBusy !== 'true'"), "the page to load")
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    @property
    def state(self):
        return parse_qs(urlsplit(self.driver.current_url).fragment)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0]).innerText", selector)

    def rows(self, selector):
        script = """const rows = [...document.querySelectorAll(arguments[0])];
            return rows.map(row => [...row.cells].map(cell => cell.innerText))"""
        return self.run(script, f"{selector} tr:has(td)")

    def click(self, text, within="body"):
        """The button, summary or table cell that starts with the text."""
        candidates = self.find(within).find_elements(By.CSS_SELECTOR, "button, summary, td, a")
        next(each for each in candidates if each.text.startswith(text)).click()
        self.settle()

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()
        self.settle()

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def point(self, selector, across, down, actions=None):
        """Moves to a fraction of an element's width, and to so many pixels below its top."""
        target = self.find(selector)
        width, height = target.size["width"], target.size["height"]
        offset = round(width * (across - 0.5)), round(down - height / 2)
        return (actions or self.actions()).move_to_element_with_offset(target, *offset)

    def point_at_frame(self, across, depth, graph=FLAME):
        return self.point(f"{graph} canvas", across, (depth + 0.5) * ROW_HEIGHT)

    def frame_at(self, across, depth, graph=FLAME):
        """The name in the tooltip there, or None."""
        self.point_at_frame(across, depth, graph).perform()
        return self.run("return document.querySelector('.tooltip:not([hidden]) strong')?.innerText ?? null")

    def pixel(self, selector, across, down):
        """Red, green, blue and alpha."""
        script = """const [canvas, across, down] = arguments;
            return [...canvas.getContext('2d').getImageData(canvas.width * across, down, 1, 1).data]"""
        return self.run(script, self.find(selector), across, down)

    def frame_color(self, across, depth):
        return self.pixel(f"{FLAME} canvas", across, depth * ROW_HEIGHT + 2)[:3]

    def errors(self):
        """What the console has shown since the last call, such as exceptions and breaches of the policy."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]


@contextlib.contextmanager
def chromium(user=None):
    """A Page. perfd knows a local browser by its user, which is by default the test's."""
    uid, gid = (user.uid, user.gid) if user else (os.getuid(), os.getgid())

    with tempfile.TemporaryDirectory(prefix="perfd-browser-") as scratch, Spawner() as spawn:
        os.chown(scratch, uid, gid)
        downloads = Path(scratch, "downloads")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*FLAGS, f"--user-data-dir={scratch}/profile", *["--no-sandbox"] * (uid == 0)]:
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})

        port = free_port()
        environment = {"PATH": os.environ["PATH"], "HOME": scratch, "TMPDIR": scratch}
        spawn("chromedriver", f"--port={port}", "--silent", user=user, env=environment, cwd=scratch)
        wait_for(lambda: is_connectable(port, "127.0.0.1"), "chromedriver to listen")
        connection = ChromiumRemoteConnection(
            f"http://127.0.0.1:{port}", "goog", "chrome", ignore_proxy=True
        )
        with webdriver.Remote(connection, options=options) as driver:
            yield Page(driver, downloads)


def wide_rows(n_nodes):
    """A seeded call tree of that many nodes, with a few hot paths and a long tail."""
    chance = random.Random(1)
    rows, pending = [], [(0, n_nodes)]
    while pending:
        level, size = pending.pop()
        label = f"module_{chance.randrange(50)}::function_{chance.randrange(100)}"
        kind = "root" if level == 0 else "kernel" if level > 25 else "native"
        rows.append(
            {"level": level, "label": label, "kind": kind, "value": size, "self": 1, "samples": size}
        )
        left = size - 1
        while left > 0:
            share = chance.randint(1, left)
            pending.append((level + 1, share))
            left -= share
    return rows


def page_with_rows(daemon, rows, directory):
    """The URL of a standalone page that holds these rows in place of its own."""
    opening = '<script type="application/json" id="profile">'
    before, _, rest = daemon.get("/profile", format="html").text.rpartition(opening)
    profile, closing, after = rest.partition("</script>")
    profile = json.dumps({**json.loads(profile), "rows": rows})
    (file := directory / "rows.html").write_text(before + opening + profile + closing + after)
    return file.as_uri()
