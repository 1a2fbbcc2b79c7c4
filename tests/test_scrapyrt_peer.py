"""One table of requests, sent to the real ScrapyRT and to Netweir, on one Scrapy project."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from support.build import MODULE_PATH
from support.daemon import Daemon
from support.project import wait_until
from support.scrapy_project import ENV, ScrapyProject
from support.site import Reply, Site, links, redirect

ECHO = """
    import datetime, decimal
    from shop.items import Book

    class Echo(scrapy.Spider):
        name = "echo"
        start_urls = [SITE + "/book/1"]
        zipcode = None

        def parse(self, response):
            yield {"title": response.css("h1::text").get(), "zip": self.zipcode}
            yield from response.follow_all(css="a.next")

        def book(self, response):
            yield Book(title="é", price=int(response.css(".price::text").get()))

        def sent(self, response, **cb_kwargs):
            request = response.request
            given = [response.meta.get("m"), cb_kwargs, request.priority, request.flags]
            yield {"seen": response.text, "given": given}

        def values(self, response):
            day, price = datetime.date(2027, 1, 2), decimal.Decimal("1.50")
            yield {"day": day, "cost": price, "set": {1}, "bytes": b"a", "big": {1: 10**30}}

        def raises(self, response):
            yield {"before": True}
            raise ValueError("no price")

        def failed(self, failure):
            yield {"failed": failure.type.__name__}

    class Modified(Echo):
        name = "modified"

        def modify_realtime_request(self, request):
            return request.replace(method="PUT", body="changed")
"""


def get(page=None, **query):
    url = {"url": f"SITE{page}"} if page else {}
    return "GET", "?" + urlencode({"spider_name": "echo"} | url | query), None


def post(page, own=None, **request):
    body = {"spider_name": "echo", "request": {"url": f"SITE{page}"} | request}
    return "POST", "", body | (own or {})


TABLE = {
    "a page": get("/book/2"),
    "below the path": ("GET", "/any" + get("/book/2")[1] + "&url=other&colour=red", None),
    "links": get("/chain/1"),
    "a redirect": get("/moved"),
    "an item class": get("/book/3", callback="book"),
    "a dropped item": get("/book/0", callback="book"),
    "values": get("/book/1", callback="values"),
    "a callback that raises": get("/book/1", callback="raises"),
    "a missing page": get("/missing"),
    "an errback": get("/missing", errback="failed"),
    "a failed download": get("/cut", errback="failed"),
    "arguments": get("/book/1", crawl_args='{"zipcode": [1, null]}'),
    "arguments encoded twice": get("/book/1", crawl_args=quote('{"zipcode": "a b"}')),
    "arguments in a body": post("/book/1", {"crawl_args": {"zipcode": 7}}),
    "start requests": get(spider_start="false"),
    "start requests and a page": get("/book/2", spider_start="1"),
    "start requests, by the old name": ("POST", "", {"spider_name": "echo", "start_requests": 1}),
    "the new name wins": get("/book/2", spider_start="", start_requests="1"),
    "a CrawlSpider": get(spider_name="books", spider_start="1"),
    "a rule's callback": get("/book/2", spider_name="books", callback="parse_book"),
    "a limit": get("/chain/1", max_requests=2),
    "a limit that is just enough": get("/chain/1", max_requests=3),
    "no limit": get("/chain/1", max_requests=0),
    "a negative limit": get("/chain/1", max_requests=-1),
    "a method in the query": get("/sent", callback="sent", method="POST", body="a=1"),
    "a modified request": get("/sent", spider_name="modified", callback="sent"),
    "keywords": post(
        "/sent?q=é",
        {"callback": "ignored"},
        callback="sent",
        method="post",
        body="é",
        encoding="latin1",
        headers={"X-One": ["a"]},
        cookies={"n": "v"},
        meta={"m": [1]},
        cb_kwargs={"k": 1},
        priority=3,
        flags=["f"],
        dont_filter=False,
    ),
    "not JSON": ("POST", "", "{"),
    "an empty body": ("POST", "", ""),
    "no request": ("POST", "", {"spider_name": "echo", "request": {}}),
    "an unknown keyword": post("/book/1", colour="red"),
    "no URL and no name": ("GET", "", None),
    "no name": get("/book/1", spider_name=""),
    "arguments that are not JSON": get("/book/1", crawl_args="{"),
    "an argument for a method": get("/book/1", crawl_args='{"parse": 1}'),
    "no scheme": get(url="foo"),
    "a priority as text": get("/book/1", priority="1"),
    "a wrong callback": get("/book/1", callback="other"),
    "a wrong errback": get("/book/1", errback="zipcode"),
    "a wrong method": ("PUT", "", None),
}

#: The wording of a JSON parser, and the address of a function.
VARYING_WORDS = r"(?<=POST body\.).*|(?<=with JSON).*|<function .*"
#: Those whose values depend on the machine and the moment.
VARYING_STATS = r"_time|memusage/|_bytes|_per_minute"


class Peer(Daemon):
    """ScrapyRT, with the client that tests use for Netweir."""

    def __init__(self, root):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.headers = {}
        command = [Path(sys.prefix, "bin/scrapyrt"), "-i", "127.0.0.1", "-p", str(self.port)]
        # It imports every spider, the ported one too.
        env = os.environ | {"PYTHONPATH": str(MODULE_PATH)}
        self.process = subprocess.Popen(command, cwd=root, env=env)

    def is_up(self):
        assert self.process.poll() is None
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="module")
def servers(tmp_path_factory, database):
    folder = tmp_path_factory.mktemp("scrapyrt")
    with Site() as site:
        project = ScrapyProject(folder / "shop", site)
        project.write("echo.py", ECHO)
        project.add("settings.py", "REMOTE_CONTROL_ENABLED = False\n")
        for number, following in (1, [2]), (2, [3]), (3, []):
            anchors = links(*following).replace("<a", "<a class=next")
            site[f"/chain/{number}"] = f"<h1>{number}</h1>{anchors}"
        site["/moved"], site["/cut"] = redirect("/book/1"), lambda _: None
        site["/sent"] = lambda visit: Reply(
            repr(
                [visit.method, visit.path, visit.body, *map(visit.headers.get, ["X-One", "Cookie"])]
            )
        )
        theirs = Peer(project.root)
        try:
            ours = Daemon(
                folder / "daemon", "--project", project.root, env=ENV, db=database.fresh()
            )
            try:
                wait_until(theirs.is_up, 60)
                yield site, theirs, ours
            finally:
                ours.stop(signal.SIGKILL)
        finally:
            theirs.stop(signal.SIGKILL)


def send(server, site, method, rest, body):
    if isinstance(body, dict) and "url" in body.get("request", {}):
        url = body["request"]["url"].replace("SITE", site.url)
        body = body | {"request": body["request"] | {"url": url}}
    return server.call(method, "/crawl.json" + rest.replace("SITE", quote(site.url)), body)


def comparable(reply, in_order):
    """The status, the type and the members in order, less what varies from call to call."""
    body = reply.json
    if "message" in body:
        body["message"] = re.sub(VARYING_WORDS, "", body["message"])
    if "errors" in body:
        body["errors"] = [
            error.splitlines()[-1].removeprefix("builtins.") for error in body["errors"]
        ]
    if not in_order:
        body["items"].sort(key=repr)
    if "stats" in body:
        assert list(body["stats"]) == sorted(body["stats"])
        # Netweir writes no file of debug lines for each call.
        stats = [stat for stat in body["stats"].items() if not stat[0].startswith("log_count/")]
        body["stats"] = {
            name: type(value) if re.search(VARYING_STATS, name) else value for name, value in stats
        }
    return {
        "status code": reply.status,
        "type": reply.headers["Content-Type"],
        "keys": [*body],
    } | body


@pytest.mark.parametrize("case", TABLE)
def test_both_give_the_same_reply(servers, case):
    site, *both = servers
    in_order = case != "a CrawlSpider"
    theirs, ours = (comparable(send(one, site, *TABLE[case]), in_order) for one in both)
    if case in ("a limit", "a negative limit"):
        # ScrapyRT queues the request past the limit, and then throws the queue away.
        for name in ("scheduler/enqueued", "scheduler/enqueued/memory"):
            assert ours["stats"].pop(name, 0) == theirs["stats"].pop(name) - 1
    assert ours == theirs


def test_a_ported_spider_has_the_stat_names_of_the_one_that_it_replaces(servers):
    site, theirs, ours = servers
    before = comparable(send(theirs, site, *get("/book/1", spider_name="page")), True)["stats"]
    after = comparable(send(ours, site, *get("/book/1", spider_name="ported")), True)["stats"]
    names = {name for name in before if not re.match("robotstxt/|.*/404|.*_per_minute", name)}
    assert after.keys() >= names
