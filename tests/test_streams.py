"""Realtime calls whose output is read as it comes, and their other formats."""

import http.client
import json
import socket
import threading
from html.parser import HTMLParser
from urllib.parse import urlencode

import pyarrow.parquet
import pytest
from support.daemon import status
from support.project import wait_until
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

SPIDERS = """
    import asyncio, os, time

    def no_seconds(item, spider):
        if item.get("n") == 2:
            raise netweir.DropItem("second")
        return item

    class Pages(netweir.Spider):
        name = "pages"
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)
        pipelines = [no_seconds]

        def parse(self, page):
            yield {"title": page.css("h1::text").get()}
            yield from page.follow_all(css="a")

        def mixed(self, page):
            yield from ({"n": 1}, {"n": 2}, {"n": object()}, page.follow("/next"))

        async def fails_later(self, page):
            yield {"n": 1}
            while not os.path.exists("go"):
                await asyncio.sleep(0.01)
            raise ValueError("no price")

        def raises(self, page):
            raise ValueError("no price")

        def floods(self, page):
            while True:
                self.given = getattr(self, "given", 0) + 1
                yield {"n": -self.given, "text": "x" * 1000}

        def many(self, page):
            return ({"n": -n, "text": "é" * 100} for n in range(30_000))

        def markup(self, page):
            return [{"<b>": "<script>a&b</script>", "n": 10**30}, {"list": ["<i>"]}]

        def sleeps(self, page):
            time.sleep(600)

        def dies(self, page):
            os._exit(3)

        def closed(self, reason):
            print("closed:", reason)
"""

SSE = {"Accept": "text/event-stream"}


@pytest.fixture
def daemon(serve, shop):
    daemon = serve("--realtime-workers", "1", "--allow-origin", "http://app.test", pages=SPIDERS)

    def path(page, **options):
        return f"/parse?{urlencode({'spider': 'pages', 'url': shop.url + page, **options})}"

    daemon.path = path
    return daemon


@pytest.fixture
def gate(shop):
    """`/gated` links to a page that answers once this is set."""
    gate = threading.Event()
    shop["/gated"] = '<h1>first</h1><a href="/behind">next</a>'
    shop["/behind"] = lambda _: gate.wait(60) and "<h1>second</h1>"
    yield gate
    gate.set()


class Lines:
    """Each kind of stream gives `(event, data)` from `next`, the last being `end` or `problem`."""

    def __init__(self, daemon, page, **options):
        self.open(daemon, daemon.path(page, format="jsonl", **options), {})
        assert self.response.headers["Content-Type"] == "application/x-ndjson"

    def open(self, daemon, path, headers):
        self.connection = daemon.send("GET", path, headers=headers)
        self.response = self.connection.getresponse()
        assert self.response.status == 200, self.response.read()
        self.unread = b""

    def until(self, separator):
        # Unlike `readline`, `read1` raises when a chunked body is cut short.
        while separator not in self.unread:
            if not (more := self.response.read1(4096)):
                return None
            self.unread += more
        part, _, self.unread = self.unread.partition(separator)
        return part.decode()

    def next(self):
        try:
            line = self.until(b"\n")
        except (http.client.IncompleteRead, ConnectionResetError):
            return "problem", None
        return ("item", json.loads(line)) if line else ("end", None)

    def close(self):
        self.response.close()
        self.connection.close()


class Events(Lines):
    def __init__(self, daemon, page, **options):
        self.open(daemon, daemon.path(page, **options), SSE)
        assert self.response.headers["Content-Type"] == "text/event-stream"

    def next(self):
        fields = dict(line.split(": ", 1) for line in self.until(b"\n\n").splitlines())
        return fields["event"], json.loads(fields["data"])


class Socket:
    def __init__(self, daemon, page, origin=None, **options):
        url = f"ws://127.0.0.1:{daemon.port}{daemon.path(page, **options)}"
        self.socket = connect(url, origin=origin, close_timeout=0.2, ping_interval=None).__enter__()

    def next(self):
        message = json.loads(self.socket.recv(60))
        return message["event"], message["data"]

    def close(self):
        self.socket.close()

    def close_code(self):
        with pytest.raises(ConnectionClosed) as closed:
            self.socket.recv(60)
        return closed.value.rcvd.code


def rest(stream):
    """The events up to and with the last."""
    events = [stream.next()]
    while events[-1][0] not in ("end", "problem"):
        events.append(stream.next())
    return events


each_kind = pytest.mark.parametrize("kind", [Lines, Events, Socket])


@each_kind
def test_an_item_arrives_while_the_crawl_goes_on(daemon, gate, kind):
    stream = kind(daemon, "/gated", depth=2)
    assert stream.next() == ("item", {"title": "first"})
    gate.set()
    second, end = rest(stream)
    assert second == ("item", {"title": "second"}) and end[0] == "end"
    if kind is not Lines:
        assert (end[1]["spider"], end[1]["stats"]["items"]) == ("pages", 2)
    if kind is Socket:
        assert stream.close_code() == 1000


@each_kind
def test_a_long_stream_has_every_item_in_order(daemon, kind):
    *items, end = rest(kind(daemon, "/a", callback="many"))
    assert [item["n"] for _, item in items] == [-n for n in range(30_000)] and end[0] == "end"


@pytest.mark.parametrize("kind", [Events, Socket])
def test_events_tell_of_requests_drops_and_errors(daemon, shop, kind):
    events = dict(rest(kind(daemon, "/a", callback="mixed", pipelines="true")))
    assert events.keys() == {"item", "request", "dropped", "failed", "end"}
    assert events["request"]["url"] == f"{shop.url}/next"
    assert events["dropped"] == {"item": {"n": 2}, "reason": "second", "url": f"{shop.url}/a"}
    assert events["failed"]["kind"] == "invalid_item"


@each_kind
def test_a_stream_that_fails_later_does_not_look_complete(daemon, project, gate, kind):
    stream = kind(daemon, "/a", callback="fails_later")
    assert stream.next() == ("item", {"n": 1})
    (project.root / "go").touch()
    name, problem = rest(stream)[-1]
    assert name == "problem"
    if kind is not Lines:
        assert problem["status"] == 500 and "no price" in problem["detail"]
    if kind is Socket:
        assert stream.close_code() == 1011

    first, (name, problem) = rest(kind(daemon, "/gated", depth=2, timeout=2))
    assert first[0] == "item" and name == "problem" and (kind is Lines or problem["status"] == 504)


def test_a_call_that_fails_before_any_output_has_its_own_status(daemon):
    for reply in (
        daemon.get(daemon.path("/a", callback="raises", format="jsonl")),
        daemon.get(daemon.path("/a", callback="raises"), SSE),
    ):
        assert "no price" in reply.problem(500) and reply.json["stats"]["pages"] == 1
    name, problem = Socket(daemon, "/a", callback="raises").next()
    assert (name, problem["status"], problem["stats"]["pages"]) == ("problem", 500, 1)
    for options, code in [
        ({"spider": "other"}, 404),
        ({"depth": 0}, 400),
        ({"format": "csv"}, 400),
    ]:
        with pytest.raises(InvalidStatus) as refusal:
            Socket(daemon, "/a", **options)
        assert refusal.value.response.status_code == code


def test_http_1_0_gets_a_status_since_it_could_not_see_a_break(daemon, gate):
    path = daemon.path("/gated", depth=2, timeout=1, format="jsonl")
    with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        assert b" 504 " in connection.makefile("rb").readline()


def test_a_browser_that_connects_again_does_not_crawl_again(daemon, shop):
    assert b"\nid: 0\n" in daemon.get(daemon.path("/a"), SSE).body
    assert daemon.get(daemon.path("/a"), SSE | {"Last-Event-ID": "0"}).status == 204
    assert shop.paths == ["/a"]


@each_kind
def test_the_crawl_stops_when_its_caller_leaves(daemon, gate, kind):
    stream = kind(daemon, "/gated", depth=2, timeout=600)
    stream.next()
    stream.close()
    wait_until(lambda: "closed: cancelled" in daemon.output)


@each_kind
def test_a_caller_who_stops_reading_costs_bounded_memory_and_holds_up_nobody(daemon, shop, kind):
    daemon.parse("pages", shop.url).ok()
    [worker] = processes = daemon.workers
    processes.append(daemon.process.pid)
    before = sum(status(pid, "VmRSS") for pid in processes)
    stream = kind(daemon, "/a", callback="floods", timeout=4)
    assert stream.next()[1]["n"] == -1
    while "closed: timeout" not in daemon.output:
        assert daemon.parse("pages", shop.url).ok()["items"] == [{"title": "/"}]
    assert sum(status(pid, "VmHWM") for pid in processes) - before < 40_000
    assert worker in daemon.workers
    *items, end = rest(stream)
    assert [item["n"] for _, item in items] == [-n for n in range(2, len(items) + 2)]
    assert end[0] == "problem" and len(items) < 30_000


@pytest.mark.parametrize("callback", ["sleeps", "dies"])
def test_a_trapped_stream_runs_again_only_if_it_has_sent_nothing(daemon, shop, gate, callback):
    begun = Events(daemon, "/gated", depth=2)
    begun.next()
    wait_until(lambda: shop.visits_to("/behind"))
    silent = daemon.send("GET", daemon.path("/behind?silent", format="jsonl"))
    wait_until(lambda: shop.visits_to("/behind?silent"))
    culprit = daemon.send("GET", daemon.path("/a", callback=callback))
    [(name, problem)] = rest(begun)
    assert (name, problem["status"]) == ("problem", 503) and "not run again" in problem["detail"]
    gate.set()
    assert daemon.receive(silent).body == b'{"title":"second"}\n'
    assert len(shop.visits_to("/gated")) == 1 < len(shop.visits_to("/behind?silent"))
    culprit.close()


def test_only_an_allowed_origin_may_open_a_websocket(daemon, shop):
    with pytest.raises(InvalidStatus) as refusal:
        Socket(daemon, "/a", origin="http://other.test")
    assert refusal.value.response.status_code == 403 and shop.paths == []
    assert Socket(daemon, "/a", origin="http://app.test").next()[0] == "item"


def test_an_html_table_holds_names_and_values_as_text(daemon):
    rows, tags = [], set()

    class Table(HTMLParser):
        def handle_starttag(self, tag, _):
            tags.add(tag)
            if tag == "tr":
                rows.append([])
            elif tag in ("th", "td"):
                rows[-1].append("")

        def handle_data(self, data):
            if rows and data != "\n":
                rows[-1][-1] += data

    reply = daemon.get(daemon.path("/a", callback="markup", format="html"))
    assert reply.headers["Content-Type"] == "text/html; charset=utf-8"
    Table().feed(reply.body.decode())
    assert tags == {"meta", "title", "table", "tr", "th", "td"}
    assert rows == [
        ["<b>", "n", "list"],
        ["<script>a&b</script>", str(10**30), ""],
        ["", "", '["<i>"]'],
    ]


def test_parquet_is_a_format_too(daemon):
    reply = daemon.get(daemon.path("/page/1", depth=2, format="parquet"))
    table = pyarrow.parquet.read_table(pyarrow.BufferReader(reply.body))
    assert table.to_pylist() == [{"title": "/page/1"}, {"title": "/page/2"}]
