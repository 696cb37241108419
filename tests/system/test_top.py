"""perfctl top, in tmux."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import perfctl_path, wait_for
from scene import Scene, scene_fixture  # noqa: F401


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words, check=True):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, words)]
        environment = {**os.environ, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}
        return subprocess.run(command, capture_output=True, text=True, check=check, env=environment).stdout

    def start(self, daemon, *arguments, then="echo status $?; read line"):
        command = shlex.join(map(str, [perfctl_path(), "--socket", daemon.socket, "top", "-d1", *arguments]))
        self.tmux(
            "new-session", "-d", "-x", 120, "-y", 20, f"{command}; {then}" if then else f"exec {command}"
        )

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def expect(self, *texts, without=()):
        def shown():
            screen = self.tmux("capture-pane", "-p")
            assert all(text in screen for text in texts) and not any(
                text in screen for text in without
            ), screen
            return screen.splitlines()

        return wait_for(shown)


@pytest.fixture
def terminal(public_tmp):
    terminal = Terminal(public_tmp / "tmux")
    yield terminal
    terminal.tmux("kill-server", check=False)


def test_from_containers_to_processes_to_functions(scene, terminal):
    terminal.start(scene)
    lines = terminal.expect("all > by container", "(host)")
    assert lines[4].split()[:4] == ["0.500", "82.0%", "20.0%", "0.50"] and " web " in lines[4]

    terminal.press("Enter")
    assert terminal.expect("all > web > by pid", without=["redis"])[4].split()[3:5] == ["100", "nginx"]
    terminal.press("Enter")
    lines = terminal.expect("all > web > 100 nginx > by function", "sys_write [k]")
    assert lines[4].split() == ["80.0%", "80.0%", "0.400", "parse", "nginx"]

    terminal.press("Left", "Left", "Down", "f")
    terminal.expect("all > db > by function", "dictFind", without=["parse"])
    terminal.press("Escape")
    terminal.expect("all > by container")
    terminal.press("q")
    terminal.expect("status 0", without=["CORES"])


def test_hostile_names_can_be_shown_and_entered(scene, terminal):
    terminal.start(scene, "--by", "cgroup", "--match", '{pid!="200"}')
    terminal.expect("by cgroup", without=["redis"])
    terminal.press("End", "Enter", "b")
    terminal.expect("by comm", '</script>;"\\x0a', without=["nginx"])
    terminal.press("Enter")
    terminal.expect("by function", 'f<[u8; 4]>\\x0a"é\\x1b</script>', without=["parse"])


def test_it_updates_until_paused(scene, terminal):
    terminal.start(scene)
    first = terminal.expect("Last 10s")[0]
    terminal.expect("Last 10s", without=[first])
    terminal.press("+", "Space")
    terminal.expect("Last 30s (paused)")


def test_scrolling_and_small_screens(terminal):
    with Scene(args=["--crowd", 60], minutes=0) as crowd:
        terminal.start(crowd, "--by", "cgroup", "--window", "5m")
        top = terminal.expect("/crowd/")[4:-1]
        terminal.press("End")
        terminal.expect("/crowd/", without=top)
        for width, height in ((10, 2), (1, 1), (120, 20)):
            terminal.tmux("resize-window", "-x", width, "-y", height)
            terminal.press("Up")
        terminal.press("Home")
        terminal.expect("by cgroup", "nginx", "q quit")


def test_it_outlasts_a_restart(terminal):
    with Scene() as scene:
        terminal.start(scene)
        terminal.expect("web")
        scene.stop()
        terminal.expect("cannot connect", "web")
        scene.start()
        terminal.expect("web", without=["cannot connect"])


def test_a_mistake_stays_in_view(scene, terminal):
    terminal.start(scene, "--colour", "red")
    terminal.expect('unknown label "colour"', "status 2")


def test_it_ends_with_its_terminal(scene, terminal):
    terminal.start(scene, then=None)
    terminal.expect("web")
    stat = Path(f"/proc/{terminal.tmux('display-message', '-p', '#{pane_pid}').strip()}/cmdline")
    terminal.tmux("kill-server")
    wait_for(lambda: subprocess.run(["grep", "-qs", "perfctl", stat]).returncode != 0, "perfctl to end")


def test_a_real_process_in_a_cgroup(daemon, container, workload, terminal):
    box = container()
    box.spawn(workload("chain"), 20)
    terminal.start(daemon, "--cgroup", box.cgroup)
    terminal.expect("by cgroup", box.cgroup, "% inner")
    terminal.press("f")
    terminal.expect("by function", "inner", "chain")
