"""/metrics, as promtool and Prometheus see it."""

import re
import subprocess

import yaml
from harness import NOBODY, SOURCE, free_port, request, wait_for
from scene import ODD_CGROUP, scene_fixture  # noqa: F401


def series_of(text):
    return {name: float(value) for name, value in re.findall(r"^(perfd_.*) (\S+)$", text, re.MULTILINE)}


def total(series, name, *labels):
    return sum(
        value
        for key, value in series.items()
        if re.match(rf"{name}\b", key) and all(label in key for label in labels)
    )


def assert_promtool_accepts(text):
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(line.startswith(("perfd_", "# ")) for line in text.splitlines())


def scrape_with_samples(scene):
    def scrape():
        text = scene.get("/metrics").text
        return "perfd_cpu_seconds_total" in text and text

    return wait_for(scrape)


def test_figures_are_the_scenes(scene):
    text = scrape_with_samples(scene)
    assert_promtool_accepts(text)
    series = series_of(text)
    seconds = round(total(series, "perfd_cpu_seconds_total", 'container="db"') / 0.1)

    # The scene may move on by a second between one query of a scrape and the next.
    for name, label, a_second in [
        ("cpu_seconds", 'container="web"', 0.5),
        ("kernel_cpu_seconds", 'container="web"', 0.1),
        ("throttled_seconds", 'container="web"', 0.1),
        ("pressure_seconds", 'container="web"', 0.2),
        ("cgroup_events", 'container="web"', 5),
        ("cpu_events", 'cpu="0",event="cycles"', 1000),
        ("sampled_events", 'event="my-probe"', 200),
    ]:
        steps = total(series, f"perfd_{name}_total", label) / a_second
        assert abs(steps - round(steps)) < 1e-6 and steps > 0 and abs(round(steps) - seconds) <= 1, name
    assert total(series, "perfd_limit_cores") == 0.5
    assert 'cpu="1",event="cycles"' not in text


def test_prometheus_scrapes_it(scene, spawn, tmp_path):
    config = yaml.safe_load((SOURCE / "config/prometheus/prometheus.yml").read_text())
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{scene.port}"]}]
    job["authorization"]["credentials_file"] = str(scene.state_dir / "token")
    job["scrape_interval"] = "1s"
    config["rule_files"] = [str(SOURCE / "config/prometheus" / name) for name in config["rule_files"]]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    address = ("127.0.0.1", free_port())
    spawn(
        "prometheus",
        f"--config.file={tmp_path}/config",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{address[1]}",
    )

    def ask(query):
        try:
            reply = request(
                address,
                "/api/v1/query",
                "POST",
                f"query={query}",
                {"Content-Type": "application/x-www-form-urlencoded"},
            )
        except ConnectionError:
            return None
        return reply.status == 200 and reply.json()["data"]["result"]

    web, db = (f'sum(perfd_cpu_seconds_total{{container="{name}"}})' for name in ("web", "db"))
    (ratio,) = wait_for(lambda: ask(f"{web} / {db}"))
    assert round(float(ratio["value"][1]), 6) == 5
    assert ODD_CGROUP in [row["metric"]["cgroup"] for row in ask("perfd_cpu_seconds_total")]


def test_real_daemon_counts_a_containers_cpu(daemon, container):
    box = container("burner.service")
    label = f'cgroup="{box.cgroup}"'
    burner = box.spawn("/usr/bin/python3", "-c", "import time\nwhile time.process_time() < 1.5: pass")
    seen = [0]

    def caught_up():
        ended = burner.poll() is not None
        seen.append(
            total(series_of(daemon.get("/metrics", user=NOBODY).text), "perfd_cpu_seconds_total", label)
        )
        return (
            ended
            and seen[-1]
            == daemon.samples(cgroup=box.cgroup, from_="-10m")["cpu_seconds"]
            > 0.85 * box.cpu_seconds()
        )

    wait_for(caught_up, interval=0.3)
    assert seen == sorted(seen) and seen[-1] < 1.15 * box.cpu_seconds()
    text = daemon.get("/metrics").text
    assert_promtool_accepts(text)
    assert total(series_of(text), "perfd_cpu_events_total", 'event="context-switches"') > 0
