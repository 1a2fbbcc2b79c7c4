"""A project's own routes."""

import base64
import json
import re
import subprocess
import threading

import pytest
from support.build import ROOT
from support.project import wait_until

ROUTES = """
    import asyncio, datetime, os, time

    class Pages(netweir.Spider):
        name = "pages"
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)

        def parse(self, page):
            return {"title": page.css("h1::text").get()}

        def slow(self, page):
            time.sleep(1.5)
            return self.parse(page)

        def raises(self, page):
            yield {"before": True}
            raise ValueError("no price")

        def closed(self, reason):
            print("closed:", reason)

    @netweir.route("/echo", methods=["GET", "post"])
    def echo(request):
        "Says what it was sent."
        return {
            "method": request.method,
            "path": request.path,
            "query": request.query,
            "all": request.query.getlist("a"),
            "headers": dict(request.headers),
            "body": request.body,
            "day": datetime.date(2027, 1, 2),
        }

    @netweir.route("/echo", methods=["PUT"])
    def sum_up(request):
        return sum(request.json())

    @netweir.route("/title", methods=["GET", "POST"])
    async def title(request):
        options = {name: value for name, value in request.query.items() if name != "url"}
        return (await request.parse(request.query["url"], **options))["items"]

    @netweir.route("/titles")
    async def titles(request):
        replies = await asyncio.gather(*(request.parse(f"{SITE}/{n}") for n in range(20)))
        return [reply["items"][0]["title"] for reply in replies]

    @netweir.route("/caught")
    async def caught(request):
        try:
            await request.parse(SITE, callback="raises")
        except netweir.RouteError as error:
            return [error.status, error.reply["items"]]

    @netweir.route("/made")
    def made(request):
        headers = {"Set-Cookie": ["a=1", "b=2"], "Content-Length": "1"}
        return netweir.Response("<p>é</p>", 201, headers, content_type="text/html")

    @netweir.route("/wrong")
    def wrong(request):
        return {
            "raises": lambda: 1 / 0,
            "value": lambda: {"handle": object()},
            "header": lambda: netweir.Response(headers={"a": "b\\r\\nc: d"}),
            "status": lambda: netweir.Response(status=42),
            "dies": lambda: os._exit(3),
        }[request.query["how"]]()

    @netweir.route("/gone")
    def gone(request):
        raise netweir.RouteError(410, "it is sold out")

    @netweir.route("/spins", timeout=3)
    def spins(request):
        print("under way")
        while True:
            pass

    @netweir.route("/waits", timeout=0.3)
    async def waits(request):
        try:
            await asyncio.sleep(600)
        finally:
            print("given up")
"""

AT = "/projects/shop"


@pytest.fixture
def daemon(serve):
    return serve("--realtime-workers", "1", routes=ROUTES)


def test_a_route_is_given_the_request_and_answers_with_json(daemon):
    reply = daemon.post(f"{AT}/echo?a=1&a=2&b=%C3%A9+", "text", {"X-Thing": "yes"})
    echoed = reply.ok()
    assert reply.headers["Content-Type"] == "application/json"
    assert echoed.pop("headers")["x-thing"] == "yes"
    assert echoed == {
        "method": "POST",
        "path": "/echo",
        "query": {"a": "1", "b": "é "},
        "all": ["1", "2"],
        "body": "text",
        "day": "2027-01-02",
    }
    assert daemon.call("PUT", f"{AT}/echo", [1, 2]).ok() == 3
    assert daemon.call("HEAD", f"{AT}/echo").status == 200

    made = daemon.get(f"{AT}/made")
    assert (made.status, made.body.decode()) == (201, "<p>é</p>")
    assert made.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert made.headers.get_all("Content-Type") == ["text/html"]


def test_every_error_is_a_problem_document(daemon):
    assert 'did you mean "/echo"' in daemon.get(f"{AT}/ecko").problem(404)
    assert "no project" in daemon.get("/projects/other/echo").problem(404)
    refused = daemon.call("DELETE", f"{AT}/echo")
    assert refused.problem(405) and refused.headers["Allow"] == "GET, POST, PUT"
    assert "not JSON" in daemon.call("PUT", f"{AT}/echo", "{").problem(400)
    assert "'url'" in daemon.get(f"{AT}/title").problem(400)
    assert daemon.post(f"{AT}/echo", None, {"Content-Length": str(11 << 20)}).problem(413)
    assert daemon.get(f"{AT}/gone").problem(410) == "it is sold out"
    for how, code, cause in [
        ("raises", 500, "ZeroDivisionError"),
        ("value", 500, 'field "handle"'),
        ("header", 500, "line break"),
        ("status", 500, "not 42"),
        ("dies", 503, "status 3"),
    ]:
        assert cause in daemon.get(f"{AT}/wrong", how=how).problem(code)
    assert "lambda: 1 / 0" in daemon.output
    daemon.get(f"{AT}/echo").ok()


def test_a_route_parses_pages_under_the_rules_of_any_caller(daemon, shop, other_site):
    assert daemon.get(f"{AT}/title", url=f"{shop.url}/a").ok() == [{"title": "/a"}]
    assert daemon.get(f"{AT}/titles").ok() == [f"/{n}" for n in range(20)]
    assert daemon.get(f"{AT}/caught").ok() == [500, [{"before": True}]]
    refused = daemon.get(f"{AT}/title", url=other_site.url, spider="pages")
    assert "--allow-address" in refused.problem(403) and other_site.visits == []
    for option, cause in [("callback", "no callback"), ("colour", "unknown field")]:
        assert cause in daemon.get(f"{AT}/title", url=shop.url, **{option: "x"}).problem(400)


def test_a_route_is_not_trapped_by_its_own_slow_parse(daemon, shop):
    reply = daemon.post(f"{AT}/title?callback=slow&url={shop.url}/a")
    assert reply.ok() == [{"title": "/a"}] and shop.paths == ["/a"]


def test_a_route_and_its_crawl_stop_at_the_deadline_or_when_the_caller_leaves(daemon, shop):
    assert "0.3 s" in daemon.get(f"{AT}/waits").problem(504)
    wait_until(lambda: "given up" in daemon.output)
    connection = daemon.send("GET", f"{AT}/title?url={shop.url}/stall")
    wait_until(lambda: shop.paths)
    connection.close()
    wait_until(lambda: "closed: cancelled" in daemon.output, 20)


def test_a_stuck_route_costs_only_its_own_call_and_those_that_cannot_run_again(daemon, shop):
    gate = threading.Event()
    shop["/gated"] = lambda _: gate.wait(60) and "<h1>through</h1>"
    url = f"{AT}/title?url={shop.url}/gated"
    reads, posts = daemon.send("GET", url), daemon.send("POST", url)
    wait_until(lambda: len(shop.paths) == 2)
    stuck = daemon.send("GET", f"{AT}/spins")
    wait_until(lambda: "under way" in daemon.output)
    gate.set()
    assert daemon.get(f"{AT}/echo").ok()
    assert daemon.receive(reads).ok() == [{"title": "through"}]
    assert "not run again" in daemon.receive(posts).problem(503)
    assert "the route gave no answer" in daemon.receive(stuck).problem(504)


def test_a_route_whose_parse_has_posted_is_not_run_again(daemon, shop):
    waiting = daemon.send("GET", f"{AT}/title?method=POST&url={shop.url}/stall")
    wait_until(lambda: shop.paths)
    daemon.get(f"{AT}/wrong", how="dies").problem(503)
    assert "not run again" in daemon.receive(waiting).problem(503)
    assert shop.paths == ["/stall"]


def test_a_route_needs_the_token_and_is_never_shown_it(serve):
    daemon = serve(env={"NETWEIR_TOKEN": "hush-hush"}, routes=ROUTES)
    daemon.get(f"{AT}/echo").problem(401)
    for value in ("Bearer hush-hush", f"Basic {base64.b64encode(b'a:hush-hush').decode()}"):
        echoed = daemon.get(f"{AT}/echo", {"Authorization": value}).ok()
        assert "host" in echoed["headers"] and "authorization" not in echoed["headers"]


def test_routes_are_listed_and_reloaded_and_outlive_a_bad_edit(serve, project):
    def source(value):
        return f'@netweir.route("/v")\ndef v(request):\n    "A value."\n    return {value}\n'

    def errors():
        return [error["message"] for error in daemon.get("/spiders").ok()["errors"]]

    daemon = serve(one=source(1))
    listed = {"path": f"{AT}/v", "methods": ["GET"], "file": "spiders/one.py"}
    assert daemon.get("/spiders").ok() == {
        "spiders": [],
        "routes": [{"project": "shop", "description": "A value."} | listed],
        "errors": [],
    }
    project.write("one.py", source(2))
    wait_until(lambda: daemon.get(f"{AT}/v").ok() == 2)

    project.write("one.py", source(3).replace('"/v"', '"v"'))
    assert "must begin with /" in wait_until(errors)[0]
    assert daemon.get(f"{AT}/v").ok() == 2

    project.write("two.py", source(4))
    wait_until(lambda: daemon.get(f"{AT}/v").ok() == 4)
    project.write("one.py", source(5))
    clash = "two routes serve GET /v, in spiders/one.py and spiders/two.py; change one"
    wait_until(lambda: errors() == [clash])
    assert daemon.get(f"{AT}/v").ok() == 4

    project.write("one.py", "")
    project.write("two.py", "")
    wait_until(lambda: daemon.get(f"{AT}/v").status == 404)


def test_commands_pass_over_routes(project, shop):
    file = project.write("routes.py", ROUTES)
    assert project.run("list").stdout.split() == ["pages"]
    assert "'title': '/a'" in project.run("parse", f"{shop.url}/a", "--spider", file).stdout


def test_the_examples_in_the_docs_work(serve, shop):
    text = (ROOT / "docs/routes.md").read_text().replace("http://127.0.0.1:8000", shop.url)
    shop["/books/emma.html"] = '<h1>Emma</h1><p class="price">£7.50</p>'
    daemon = serve(prices="".join(re.findall(r"```python\n(.*?)```", text, re.S)))
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    script = script.replace(":6800", f":{daemon.port}")
    price, label = subprocess.check_output(["sh", "-ec", script], text=True).split("}")
    assert json.loads(price + "}") == {"title": "Emma", "price": 7.5}
    assert label == "Emma: 7.50\n"
