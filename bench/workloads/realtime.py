"""One product page fetched and parsed for each call, under wrk."""

import json
import subprocess
from dataclasses import dataclass
from urllib.parse import urlencode

from .. import SOURCE, BenchError, shop
from ..loopback import HOST, fetch, fetch_json
from ..process import Process
from ..programs import OURS, SCRAPYRT, copy_project, with_scrapy
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload

LATENCY = "median ms at 1"
CALLS = "calls/s at 16"
WARM_UP_SECONDS = 1
SECONDS = 4


@dataclass(frozen=True)
class Load:
    calls: int
    seconds: float
    median_ms: float


def wrk(rig: Rig, url: str, connections: int, seconds: int) -> Load:
    """Every reply must be a 200 with the product in it, and must have cost the site a request."""
    served = rig.sites.requests()
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
    script = ["-s", str(SOURCE / "workloads/replies.lua"), url, "--", product().sku]
    done = subprocess.run(["wrk", *options, *script], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"wrk failed: {done.stdout}{done.stderr}")
    report = json.loads(done.stdout.splitlines()[-1])
    calls = report["calls"]
    if calls == 0 or report["errors"] or report["wrong"]:
        raise BenchError(
            f"of {calls} calls on {connections} connections, {report['wrong']} had a wrong reply "
            f"and {report['errors']} a socket error"
        )
    if (fetched := rig.sites.requests() - served) < calls:
        raise BenchError(f"answered {calls} calls but fetched only {fetched} pages")
    return Load(calls, report["seconds"], report["median_ms"])


def under_load(rig: Rig, server: Process, port: int, route: str, **query: str) -> Sample:
    page = rig.sites.url("shop") + product().path
    path = f"{route}?{urlencode({**query, 'url': page, 'callback': 'product'})}"
    url = f"http://{HOST}:{port}{path}"
    wrk(rig, url, 16, WARM_UP_SECONDS)
    server.settled_cpu()
    one = wrk(rig, url, 1, SECONDS)
    before = server.settled_cpu()
    many = wrk(rig, url, 16, SECONDS)
    cpu = server.settled_cpu() - before
    reply = fetch_json(port, path)
    if reply.get("errors"):
        raise BenchError(f"the reply has errors: {reply['errors']}")
    figures = {
        "calls/s at 1": one.calls / one.seconds,
        LATENCY: one.median_ms,
        CALLS: many.calls / many.seconds,
        "median ms at 16": many.median_ms,
        "CPU ms a call": cpu * 1000 / many.calls,
        "peak MB": server.stop().memory / 1e6,
    }
    return Sample(figures, reply["items"])


def ours(rig: Rig) -> Sample:
    with rig.daemon("shop") as (daemon, port):
        return under_load(rig, daemon, port, "/parse", spider="shop")


def ours_as_scrapyrt(rig: Rig) -> Sample:
    with rig.daemon("shop") as (daemon, port):
        return under_load(rig, daemon, port, "/crawl.json", spider_name="shop")


def ours_on_scrapy(rig: Rig) -> Sample:
    flags = ["--project", str(copy_project(SCRAPYRT)), "--dir", str(scratch())]
    with rig.server(OURS, "shop", "serve", *flags, env=with_scrapy()) as (daemon, port):
        fetch(port, "/spiders")  # answers once the project has loaded
        return under_load(rig, daemon, port, "/crawl.json", spider_name="shop")


def scrapyrt(rig: Rig) -> Sample:
    with rig.server(SCRAPYRT, "shop", "--ip", HOST, "-S", "crawlers.realtime") as (server, port):
        return under_load(rig, server, port, "/crawl.json", spider_name="shop")


def product() -> shop.Product:
    return shop.catalogue()[0]


def check(items: Items) -> None:
    shop.check(items, [product()])


WORKLOADS = [
    Workload(
        "parse",
        "/parse of one product page, at 1 and 16 connections",
        [Side(OURS.label, OURS, ours), Side(SCRAPYRT.label, SCRAPYRT, scrapyrt)],
        [
            Target(CALLS, SCRAPYRT.label, "at least", 50),
            Target(LATENCY, SCRAPYRT.label, "at most", 1 / 50),
        ],
        check,
    ),
    Workload(
        "crawl-json",
        "/crawl.json of one product page with our spider, beside /parse",
        [Side(OURS.label, OURS, ours_as_scrapyrt), Side("our /parse", OURS, ours)],
        [
            Target(CALLS, "our /parse", "at least", 0.8),
            Target(LATENCY, "our /parse", "at most", 1.2),
        ],
        check,
    ),
    Workload(
        "crawl-json-scrapy",
        "/crawl.json of one product page with an unchanged Scrapy project",
        [Side(OURS.label, OURS, ours_on_scrapy), Side(SCRAPYRT.label, SCRAPYRT, scrapyrt)],
        [Target(CALLS, SCRAPYRT.label, "at least", 2)],
        check,
    ),
]
