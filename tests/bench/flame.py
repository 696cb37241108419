#!/usr/bin/python3
"""The web page on a big flame graph: CPU time of its thread, in headless Chromium with no GPU."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from browser import Page, chromium, page_with_rows, wide_rows  # noqa: E402
from scene import Scene  # noqa: E402

# Reading a pixel back makes the canvas paint on the same thread, where it is counted.
SCRIPT = """
const flame = document.querySelector('.panes > .flame'), canvas = flame.querySelector('canvas');
const search = document.querySelector('input'), i = arguments[0], box = canvas.getBoundingClientRect();
const at = {clientX: box.x + 40 * i, clientY: box.y + 70};
const mouse = (type) => canvas.dispatchEvent(new MouseEvent(type, at));
const key = (key) => flame.dispatchEvent(new KeyboardEvent('keydown', {key}));
%s;
for (const each of document.querySelectorAll('canvas')) each.getContext('2d').getImageData(0, 0, 1, 1);
"""

ACTIONS = {
    "nothing (the cost of measuring)": "",
    "a frame of scrolling or zooming": "flame.dispatchEvent(new Event('scroll'))",
    "moving the pointer": "mouse('mousemove')",
    "starting a zoom": "i % 2 ? mouse('click') : key('Escape')",
    "a key in the search": "search.value = `function_${i}`; search.dispatchEvent(new Event('input'))",
    "opening the callers": "document.querySelectorAll('.functions tbody tr')[i % 2].click()",
}


def devtools(page: Page, command: str, **parameters: str) -> Any:
    return page.driver.execute("executeCdpCommand", {"cmd": command, "params": parameters})["value"]


def thread_milliseconds(page: Page) -> float:
    metrics = devtools(page, "Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime") * 1000


def cost(page: Page, script: str, i: int) -> float:
    """Of the script and of the frames that show its result."""
    before = thread_milliseconds(page)
    page.run(script, i)
    page.settle()
    return thread_milliseconds(page) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50_000)
    nodes = parser.parse_args().nodes

    with Scene() as scene, chromium() as page, tempfile.TemporaryDirectory() as scratch:
        url = page_with_rows(scene, wide_rows(nodes), Path(scratch))
        print(f"{f'{nodes:,} nodes, in ms':32} {'median':>7} {'worst':>7}")
        loads = []
        for name, action in ACTIONS.items():
            page.open(url)
            devtools(page, "Performance.enable", timeDomain="threadTicks")
            loads.append(cost(page, "location.reload()", 0))
            report(name, [cost(page, SCRIPT % action, i) for i in range(21)])
            devtools(page, "Performance.disable")
        report("opening the file", loads)


def report(name: str, times: list[float]) -> None:
    print(f"{name:32} {statistics.median(times):7.1f} {max(times):7.1f}")


if __name__ == "__main__":
    main()
