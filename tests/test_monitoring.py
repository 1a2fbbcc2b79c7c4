"""`/metrics` as Prometheus's own parser reads it, and the daemon's log as JSON."""

import json
import re
import time

from prometheus_client.openmetrics.parser import text_string_to_metric_families
from support.build import ROOT
from support.project import wait_until

NAME = 'we"ird\\'
SPIDERS = f"""
    import os

    class Good(netweir.Spider):
        name = {NAME!r}
        start_urls = [SITE + "/a", SITE + "/b", SITE + "/c"]
        settings = netweir.Settings(throttle=False)

        def parse(self, page):
            yield {{"url": page.url}}
            if page.url.endswith("c"):
                raise ValueError("no")
            yield {{}}

    class Dying(netweir.Spider):
        name = "dying"
        start_urls = [SITE]

        def parse(self, page):
            os._exit(1)
"""


def scrape(daemon):
    """A function from a series and its labels to its value."""
    reply = daemon.get("/metrics")
    assert reply.headers["Content-Type"].startswith("application/openmetrics-text")
    families = list(text_string_to_metric_families(reply.body.decode()))
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/monitoring.md").read_text())
    for family in families:
        name = family.name.removeprefix("netweir_")
        assert name in documented or f"{name}_total" in documented

    def value(name, **labels):
        (found,) = (
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"netweir_{name}" and labels.items() <= sample.labels.items()
        )
        return found

    return value


def run(daemon, spider):
    return daemon.post("/crawl?wait=60", {"spider": spider}).ok()


def test_metrics_follow_jobs_calls_crashes_and_edits(serve, project, shop):
    daemon, began = serve(spiders=SPIDERS), int(time.time())
    value = scrape(daemon)
    assert value("jobs", state="failed") == value("items_total", spider=NAME) == 0
    assert value("last_success_timestamp_seconds", spider=NAME) == 0

    run(daemon, NAME), run(daemon, NAME), run(daemon, "dying")
    daemon.post("/parse", {"spider": NAME, "url": shop.url}).ok()
    daemon.post("/parse", {"spider": "dying", "url": shop.url}).problem(503)
    project.write("broken.py", "1 / 0")
    wait_until(lambda: scrape(daemon)("broken_files") == 1)
    value = scrape(daemon)
    states = [value("jobs", state=state) for state in ("finished", "failed", "running")]
    totals = [value(f"{name}_total", spider=NAME) for name in ("pages", "items", "errors")]
    assert (states, totals) == ([2, 1, 0], [6, 10, 2])
    assert value("queue_wait_seconds_count") == 3
    assert value("realtime_latency_seconds_count") == 2
    assert value("realtime_latency_seconds_sum") > 0
    assert value("worker_restarts_total", kind="job") == 2
    assert value("worker_restarts_total", kind="realtime") == 1
    assert value("reloads_total", project="shop") >= 1

    daemon.stop()
    daemon.start()
    value = scrape(daemon)
    assert began <= value("last_success_timestamp_seconds", spider=NAME) <= time.time()
    assert value("last_success_timestamp_seconds", spider="dying") == 0
    assert value("jobs", state="finished") == 2


def test_the_log_can_be_json(serve):
    daemon = serve("--log-format", "json", spiders=SPIDERS, broken="raise OSError('a\\nb')")
    job = run(daemon, NAME)
    daemon.stop()
    dashboard = f"The dashboard is at http://127.0.0.1:{daemon.port}/"
    assert dashboard in daemon.output
    printed = ("Listening on ", "Project shop: ", dashboard)  # on standard output
    lines = [json.loads(one) for one in daemon.output.splitlines() if not one.startswith(printed)]
    assert all(line["timestamp"] and line["level"] and line["message"] for line in lines)
    assert any("broken.py did not load" in line["message"] for line in lines)
    (ended,) = (line for line in lines if line.get("job") == job["id"])
    assert (ended["project"], ended["spider"], ended["state"]) == ("shop", NAME, "finished")
