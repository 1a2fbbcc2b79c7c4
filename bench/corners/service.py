"""The rows of the service: its own API, Scrapyd's and ScrapyRT's protocols, and the dashboard.

A row makes its input, and gives the call to time. The time is the CPU of the server's processes.
"""

import json
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from .. import BenchError
from ..loopback import HOST, fetch, fetch_json, free_ports, listening
from ..process import PATIENCE, Process, cpu_of
from ..programs import OURS, SCRAPYD, SCRAPYRT, Program, with_scrapy
from ..rig import Rig, scratch
from ..workloads.dashboard import finish
from ..workloads.jobs import SCRAPYD_CONF
from . import Row, Run, inputs
from .inputs import Files

Call = Callable[[], object]
WEBSOCKET = (
    "GET {} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: bmV0d2VpciBjb3JuZXJzIQ==\r\n\r\n"
)


@dataclass
class Server:
    program: Program
    process: Process
    port: int
    site: str
    edited: Path | None = None
    jobs: dict[tuple[str, int], str] = field(default_factory=dict)
    schedules: int = 0
    numbers: Iterator[int] = field(default_factory=count)

    def cpu(self) -> float:
        """Once it has gone quiet."""
        tree = self.process.tree()
        before, now = -1.0, cpu_of(tree)
        while now - before > 0.0005:
            time.sleep(0.01)
            before, now = now, cpu_of(tree)
        return now

    def time(self, prepare: "Prepare", size: int) -> Run:
        call = prepare(self, size)
        before = self.cpu()
        answer = call()
        return max(self.cpu() - before, 0.0001), answer if isinstance(answer, int) else None

    def job(self, spider: str, size: int, **more: object) -> str:
        order = {"project": "default", "spider": spider, "args": {"n": size}, **more}
        self.jobs[spider, size] = finish(self.port, fetch_json(self.port, "/crawl", order))["id"]
        return self.jobs[spider, size]

    def protocol(self, path: str, body: bytes | None = None, kind: str | None = None) -> Any:
        reply = json.loads(fetch(self.port, path, body, kind))
        if reply["status"] != "ok":
            raise BenchError(f"{path} gave {reply}")
        return reply


Prepare = Callable[[Server, int], Call]


def job(spider: str, **more: object) -> Prepare:
    return lambda server, n: partial(server.job, spider, n, **more)


def start_urls(server: Server, n: int) -> Call:
    urls = [f"{server.site}/page.html?{i}" for i in range(n)]
    return partial(server.job, "starts", n, start_urls=urls)


def arguments(server: Server, n: int) -> Call:
    return partial(server.job, "starts", n, args={f"a{i}": f"lamp {i}" for i in range(n)})


def read(spider: str, path: str) -> Prepare:
    """Of a job that has ended."""

    def prepare(server: Server, n: int) -> Call:
        ended = server.jobs.get((spider, n)) or server.job(spider, n)
        return partial(fetch, server.port, path.format(job=ended, last=n - 1))

    return prepare


def followers(server: Server, n: int) -> Call:
    def follow() -> None:
        order = {"project": "default", "spider": "pages", "args": {"n": 500}}
        path = f"/jobs/{fetch_json(server.port, '/crawl', order)['id']}/items?follow=true"
        with ThreadPoolExecutor(n) as pool:
            if {it.count(b"\n") for it in pool.map(fetch, [server.port] * n, [path] * n)} != {500}:
                raise BenchError("a follower missed items")

    return follow


def webhooks(server: Server, n: int) -> Call:
    def deliver() -> None:
        for job in [server.job("items", 1, webhook=f"{server.site}/hook") for _ in range(n)]:
            server.process.wait_until(partial(is_delivered, job))

    def is_delivered(job: str) -> bool:
        return bool(
            fetch_json(server.port, f"/jobs/{job}")["deliveries"][0]["state"] == "delivered"
        )

    return deliver


def delete(server: Server, n: int) -> Call:
    ended = server.jobs.pop(("items", n), None) or server.job("items", n)
    return partial(exchange, server, f"DELETE /jobs/{ended} HTTP/1.0\r\n\r\n", b" 204 ")


def exchange(server: Server, request: str, end: bytes) -> None:
    with socket.create_connection((HOST, server.port), PATIENCE) as connection:
        connection.sendall(request.encode())
        tail = b""
        while end not in tail:
            if not (more := connection.recv(1 << 20)):
                raise BenchError(f"the reply ended with {tail[-300:]!r}")
            tail = tail[-300:] + more


def parse_path(server: Server, spider: str, n: int, **more: object) -> str:
    query = {"project": "default", "spider": spider, "url": f"{server.site}/page.html", **more}
    return f"/parse?{urlencode(query | {'args': json.dumps({'n': n})})}"


def parse(spider: str, **more: object) -> Prepare:
    return lambda server, n: partial(fetch, server.port, parse_path(server, spider, n, **more))


def stream(request: str, end: bytes) -> Prepare:
    return lambda it, n: partial(exchange, it, request.format(parse_path(it, "items", n)), end)


def route(server: Server, n: int) -> Call:
    return partial(fetch, server.port, "/projects/default/echo", [{"n": i} for i in range(n)])


def edit(files: Callable[[int], Files], path: str | None = None) -> Prepare:
    """Serves these files, and then times a call of the path, or else one more edit."""

    def prepare(server: Server, n: int) -> Call:
        def save(changed: Files) -> None:
            mark = next(server.numbers) + 1_000_000
            marked = {**changed, "spiders/mark.py": inputs.module(inputs.SPIDER.format(i=mark))}
            inputs.write(root, inputs.for_program(OURS, marked, server.site))
            time.sleep(0.1)
            server.process.wait_until(lambda: b"shop%d" % mark in fetch(server.port, "/spiders"))

        root = server.edited or Path()
        for file in root.glob("spiders/**/*.py"):
            file.unlink()
        save(files(n))
        return partial(fetch, server.port, path) if path else partial(save, {})

    return prepare


def schedules(path: str) -> Prepare:
    def prepare(server: Server, n: int) -> Call:
        order = {"cron": "@yearly", "crawl": {"project": "default", "spider": "items"}}
        for _ in range(server.schedules, n):
            fetch(server.port, "/schedules", order)
        server.schedules = max(server.schedules, n)
        return partial(fetch, server.port, path)

    return prepare


def on_listing(what: str) -> Prepare:
    def prepare(server: Server, n: int) -> Call:
        inputs.write(inputs.SITE, {"listing.html": inputs.listing(n)})
        url = f"{server.site}/listing.html?{next(server.numbers)}"
        if what == "try":
            return partial(fetch, server.port, "/ui/pages", {"url": url})
        if what == "matches":
            page = fetch_json(server.port, "/ui/pages", {"url": url})["id"]
            return partial(fetch, server.port, f"/ui/pages/{page}/matches", {"css": "li h3"})
        records = [{"group": [["name", {"one": {"value": f"Lamp {i}"}}]]} for i in (1, 2)]
        draft = {"samples": [{"url": url, "given": {"records": records}}]}

        def ask(what: str, asked: object) -> Any:
            sent = {"project": "edited", "draft": draft, "asked": asked}
            return fetch_json(server.port, f"/ui/editor/{what}", sent)

        if what == "page":
            return partial(ask, what, {"url": url})
        page = ask("page", {"url": url})["id"]
        click = {"page": page, "url": url, "edit": {"do": "add", "node": 17, "link": False}}
        return partial(ask, what, [url] if what == "items" else click)

    return prepare


def deploy(files: Callable[[int], Files], project: bytes = b"egg") -> Prepare:
    def prepare(server: Server, n: int) -> Call:
        parts = {"project": project, "version": b"%d" % next(server.numbers)}
        parts["egg"] = inputs.egg(server.program, files(n))
        head = b'--cut\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'
        body = b"".join(head % name.encode() + it + b"\r\n" for name, it in parts.items())
        sent = "/addversion.json", body + b"--cut--\r\n", "multipart/form-data; boundary=cut"
        return lambda: server.protocol(*sent)["spiders"]

    return prepare


def schedule(spider: str, project: str = "default") -> Prepare:
    def call(server: Server, n: int) -> int:
        own = project if server.program == OURS else "default"
        order = urlencode({"project": own, "spider": spider, "n": n}).encode()
        job = server.protocol("/schedule.json", order)["jobid"]
        status = partial(server.protocol, f"/status.json?job={job}")
        server.process.wait_until(lambda: status()["currstate"] == "finished")
        return fetch(server.port, f"/items/{own}/{spider}/{job}.jl").count(b"\n")

    return lambda server, n: partial(call, server, n)


def list_jobs(server: Server, n: int) -> Call:
    """They never start, since the service is drained."""
    fetch(server.port, "/drain", {})
    for _ in range(n - server.protocol("/daemonstatus.json")["pending"]):
        server.protocol("/schedule.json", b"project=default&spider=items&n=1")
    return lambda: len(server.protocol("/listjobs.json?project=default")["pending"])


def crawl_json(spider: str, project: str = "default") -> Prepare:
    def prepare(server: Server, n: int) -> Call:
        query = {"spider_name": spider, "url": f"{server.site}/page.html"}
        query |= {"project": project} if server.program == OURS else {}
        path = f"/crawl.json?{urlencode(query | {'crawl_args': json.dumps({'n': n})})}"
        return lambda: len(server.protocol(path)["items"])

    return prepare


SSE = "GET {} HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"
FORMATS = ("jsonl", "json", "csv", "xml", "parquet", "html")
ITEMS, LINES = 20_000, 5000

# For each interface and row: the usual size, what it does, and a peer.
ROWS: dict[str, dict[str, tuple[int, Prepare] | tuple[int, Prepare, Program]]] = {
    "HTTP": {
        "Job: items": (ITEMS, job("items")),
        "Job: fields of an item": (2000, job("wide")),
        "Job: KB of an item": (2000, job("huge")),
        "Job: log lines": (LINES, job("log")),
        "Job: callbacks that raise": (500, job("raises")),
        "Job: size of `meta`": (10_000, job("meta")),
        "Job: pages that add to `state`": (1000, job("state")),
        "Job: cookies": (300, job("cookies")),
        "Job: timed requests": (500, job("timed")),
        "Job: items into a feed": (ITEMS, job("items", settings={"feeds": ["feed.csv.gz"]})),
        "Job: pages after a login": (500, job("member")),
        "Jobs with a webhook": (10, webhooks),
        "Job: start URLs": (500, start_urls),
        "Job: arguments": (1000, arguments),
        **{
            f"Items as {it}": (ITEMS, read("items", "/jobs/{job}/items?format=" + it))
            for it in FORMATS
        },
        "Items: the last, by `offset`": (ITEMS, read("items", "/jobs/{job}/items?offset={last}")),
        "Log": (LINES, read("log", "/jobs/{job}/log")),
        "Events": (ITEMS, read("items", "/jobs/{job}/events")),
        "Followers of a job": (20, followers),
        "`/parse`: items": (10_000, parse("items")),
        "`/parse`: items as csv": (10_000, parse("items", format="csv")),
        "`/parse`: items as jsonl": (10_000, parse("items", format="jsonl")),
        "`/parse`: items as events": (10_000, stream(SSE, b"event: end")),
        "`/parse`: items on a WebSocket": (10_000, stream(WEBSOCKET, b'"end"')),
        "`/parse`: requests listed": (5000, parse("pages")),
        "`/parse`: pages": (500, parse("pages", depth=2)),
        "A route's body": (10_000, route),
        "`/check`: contracts": (100, edit(inputs.contracts, "/check?project=edited")),
        "Reload: spider files": (50, edit(inputs.spider_files)),
        "Reload: helper files": (100, edit(inputs.helper_files)),
        "`/spiders`": (200, edit(inputs.spiders_in_a_file, "/spiders")),
        "`/metrics`: spiders": (200, edit(inputs.spiders_in_a_file, "/metrics")),
    },
    "Dashboard": {
        "Schedules": (100, schedules("/ui/schedules")),
        "Spiders": (200, edit(inputs.spiders_in_a_file, "/ui/spiders")),
        "Items: the last": (ITEMS, read("items", "/ui/jobs/{job}/items?offset={last}")),
        "Fields of an item": (2000, read("wide", "/ui/jobs/{job}/items")),
        "KB of an item": (2000, read("huge", "/ui/jobs/{job}/items")),
        "Log search": (LINES, read("log", "/ui/jobs/{job}/log?text=absent")),
        "A job with errors": (500, read("raises", "/ui/jobs/{job}")),
        "Try: rows of a page": (1000, on_listing("try")),
        "Try: a query": (1000, on_listing("matches")),
        "Editor: opening a page": (1000, on_listing("page")),
        "Editor: a click": (1000, on_listing("teach")),
        "Editor: the items": (1000, on_listing("items")),
        "Deleting a job": (ITEMS, delete),
    },
    "ScrapyRT": {
        "Items": (2000, crawl_json("items"), SCRAPYRT),
        "KB of an item": (1000, crawl_json("huge"), SCRAPYRT),
        "Items of a Scrapy spider": (500, crawl_json("items", "on-scrapy"), SCRAPYRT),
        "Pages": (200, crawl_json("pages"), SCRAPYRT),
    },
    "Scrapyd": {
        "A job and its items": (5000, schedule("items"), SCRAPYD),
        "A Scrapy job and its items": (1000, schedule("items", "on-scrapy"), SCRAPYD),
        "An egg's spiders": (50, deploy(inputs.spider_files), SCRAPYD),
        "An egg's helpers": (100, deploy(inputs.helper_files), SCRAPYD),
        "An egg's data files": (200, deploy(inputs.data_files), SCRAPYD),
        "`listjobs.json`: pending": (100, list_jobs),
    },
}


def start(rig: Rig, program: Program, running: ExitStack) -> Server:
    [port], site = free_ports(1), rig.sites.url("corners")
    # Scrapyd gets an egg: modules in its own folder would hide those of the other eggs.
    files = {} if program == SCRAPYD else inputs.for_program(program, inputs.spiders())
    root, edited = inputs.folder(program.command, files), None
    if program == OURS:
        edited = inputs.folder("edited", inputs.for_program(OURS, inputs.one_spider()))
        flags = ["serve", "--project", f"default={root}", "--project", str(edited)]
        flags += ["--dir", str(scratch()), "--allow-address", HOST, "--allow-deploy"]
        unchanged = inputs.folder("on-scrapy", inputs.for_program(SCRAPYD, inputs.spiders()))
        flags += ["--project", str(unchanged), "--port", str(port)]
    elif program == SCRAPYD:
        conf = SCRAPYD_CONF.format(host=HOST, port=port, kept=100, data=root / "data")
        flags = ["--pidfile="]
        inputs.write(root, {"scrapyd.conf": conf})
    else:
        flags = ["--ip", HOST, "-S", "crawlers.realtime", "--port", str(port)]
    command: list[str | Path] = [rig.commands[program], *flags]
    env = {"BENCH_SITE": site, **(with_scrapy() if program == OURS else {})}
    process = Process(f"corners-{program.command}", command, root, env)
    running.enter_context(process).wait_until(lambda: listening(port))
    server = Server(program, process, port, site, edited)
    if program == SCRAPYD:
        deploy(inputs.spiders, b"default")(server, 0)()
    return server


def rows(rig: Rig) -> Iterator[Row]:
    inputs.stock(rig.sites.url("corners"))
    servers: dict[Program, Server] = {}
    with ExitStack() as running:
        for interface, table in ROWS.items():
            for name, (usual, prepare, *peers) in table.items():
                if not (row := Row(interface, name)).is_wanted():
                    continue
                for program in filter(rig.commands.__contains__, [OURS, *peers]):
                    if program not in servers:
                        servers[program] = start(rig, program, running)
                    if program == OURS:
                        prepare(servers[OURS], 1)()  # The first call may start a worker.
                    row.measure(program, usual, partial(servers[program].time, prepare))
                yield row
