"""Whole sites, crawled from the command line and as jobs of the service."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .. import BenchError, shop, tls
from ..loopback import fetch, fetch_json
from ..process import Usage
from ..programs import NETWEIR_04, OURS, SCRAPY, Program
from ..rig import Rig, scratch
from ..sites import ROOTS, is_secure
from ..workload import Items, Sample, Side, Target, Workload, json_lines

CPU = "CPU s"
JOB_CPU = "CPU s, job alone"
MEMORY = "peak MB"

# How each program is told to crawl; the last word takes the output file.
COMMANDS = {
    OURS: "crawl spiders/{spider}.py -O",
    NETWEIR_04: "crawl spiders/{spider}.py --quiet -o",
    SCRAPY: "crawl {spider} -O",
}


@dataclass(frozen=True)
class Crawl:
    name: str
    title: str
    site: str
    spider: str
    peers: Sequence[Program]
    check: Callable[[Items], None]
    more_targets: Sequence[Target] = ()

    def from_command_line(self, program: Program, rig: Rig) -> Sample:
        output = scratch() / "items.jsonl"
        arguments = COMMANDS[program].format(spider=self.spider).split()
        if program == NETWEIR_04 and is_secure(self.site):
            arguments[2:2] = ["-s", f"verify={tls.AUTHORITY}"]  # it does not read SSL_CERT_FILE
        served = rig.sites.requests()
        with rig.start(program, self.site, *arguments, output) as process:
            usage = process.wait()
        if not output.exists():
            raise process.failure("wrote no items")
        return Sample(
            figures(usage, rig.sites.requests() - served), json_lines(output.read_bytes())
        )

    def as_job(self, rig: Rig) -> Sample:
        """The first job of a new daemon. The CPU of reading its items back is not counted."""
        served = rig.sites.requests()
        with rig.daemon(self.site) as (daemon, port):
            start_up = daemon.settled_cpu()
            started = time.monotonic()
            job = fetch_json(port, "/crawl?wait=30", {"spider": self.spider})
            while job["state"] in ("pending", "running"):
                job = fetch_json(port, f"/jobs/{job['id']}?wait=30")
            wall = time.monotonic() - started
            if job["state"] != "finished":
                raise daemon.failure(f"left the job {job['state']}: {job['error']}")
            cpu = daemon.settled_cpu()
            items = json_lines(fetch(port, f"/jobs/{job['id']}/items"))
            usage = Usage(cpu, wall, daemon.stop().memory)
        return Sample(
            {**figures(usage, rig.sites.requests() - served), JOB_CPU: cpu - start_up}, items
        )

    def beside_peers(self) -> Workload:
        return Workload(
            self.name,
            self.title,
            [
                Side(program.label, program, partial(self.from_command_line, program))
                for program in [OURS, *self.peers]
            ],
            [Target(CPU, NETWEIR_04.label, "at most", 1 / 3), *self.more_targets],
            self.check,
        )

    def job_beside_command(self) -> Workload:
        command = Side("command line", OURS, partial(self.from_command_line, OURS))
        return Workload(
            f"{self.name}-job",
            f"{self.title}, as a job",
            [Side("job", OURS, self.as_job), command],
            [
                Target(CPU, command.label, "at most", 1.2),
                Target(JOB_CPU, command.label, "at most", 1.2, their_figure=CPU),
            ],
            self.check,
        )


def figures(usage: Usage, requests: int) -> dict[str, float]:
    return {
        "requests": requests,
        CPU: usage.cpu,
        "CPU ms a page": usage.cpu * 1000 / max(requests, 1),
        "wall s": usage.wall,
        MEMORY: usage.memory / 1e6,
    }


def check_shop(items: Items) -> None:
    shop.check(items, shop.catalogue())


def check_docs(site: str, items: Items) -> None:
    # A few pages of a manual have no link to them, and which ones depends on its release.
    files = sum(1 for _ in ROOTS[site].rglob("*.html"))
    titled = len({item["url"] for item in items if item.get("title")})
    if titled < 0.98 * files:
        raise BenchError(f"gave the titles of {titled} pages, and the site has {files}")


CRAWLS = [
    Crawl(
        "shop",
        "Shop, Python callbacks",
        site="shop",
        spider="shop",
        peers=[NETWEIR_04, SCRAPY],
        check=check_shop,
        more_targets=[Target(MEMORY, NETWEIR_04.label, "at most", 1)],
    ),
    Crawl(
        "shop-rules",
        "Shop, rules and an Item",
        site="shop",
        spider="shop_rules",
        peers=[NETWEIR_04],
        check=check_shop,
    ),
    *(
        Crawl(
            site,
            f"{manual}'s documentation, a callback that follows every link",
            site=site,
            spider="docs",
            peers=[NETWEIR_04, SCRAPY],
            check=partial(check_docs, site),
        )
        for site, manual in [("python-docs", "Python"), ("postgresql-docs", "PostgreSQL")]
    ),
]

HOOKED = replace(CRAWLS[0], spider="shop_hooks")
IDLE_HOOKS = Workload(
    "shop-hooks",
    "Shop, with a pipeline and a middleware that do nothing",
    [
        Side("with both", OURS, partial(HOOKED.from_command_line, OURS)),
        Side("without", OURS, partial(CRAWLS[0].from_command_line, OURS)),
    ],
    [Target(CPU, "without", "at most", 1.15)],
    check_shop,
)

WORKLOADS = [
    IDLE_HOOKS,
    *(crawl.beside_peers() for crawl in CRAWLS),
    *(crawl.job_beside_command() for crawl in CRAWLS),
]
