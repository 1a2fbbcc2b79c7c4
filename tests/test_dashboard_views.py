"""What the dashboard serves, without a browser: its data, its guards and its limits."""

import html
import re
from urllib.parse import urlencode

from support.scrapy_project import ENV, ScrapyProject

BROWSER = {"Accept": "text/html,*/*"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}

TALKER = """
    class Talker(netweir.Spider):
        name = "a/b ?"
        start_urls = [SITE + "/"]

        def parse(self, page):
            for n in range(450):
                self.logger.log(30 if n % 100 == 0 else 20, "entry %d.\\n%s", n, "tail É\\n" * 400)
                yield {"n": n, "rare": n == 7 or None, "big": "x" * 5000}
"""


def view(daemon, path, status=200, headers=None):
    reply = daemon.get(path, BROWSER | (headers or {}))
    assert reply.status == status, reply.body
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    return html.unescape(reply.body.decode())


def test_views_arrive_with_their_data_and_a_log_is_read_whole_in_pages(serve):
    daemon = serve(talker=TALKER)
    job = daemon.crawl("a/b ?", id="one:1")["id"]
    assert job in view(daemon, "/")
    [path] = set(re.findall(r'href="(/ui/spiders/[^"]+)"', view(daemon, "/ui/spiders")))
    assert job in view(daemon, path)
    items = view(daemon, f"/ui/jobs/{job}/items?offset=440")
    assert "Items 441 to 450" in items and "0.2%" in items and "x" * 301 not in items

    def entries(query):
        found, query = [], f"?{query}"
        while query:
            page = view(daemon, f"/ui/jobs/{job}/log{query}")
            found = re.findall(r"entry (\d+)\.((?:\s+tail É)*)", page) + found
            query = "".join(re.findall(r'id="earlier"><a href="([^"]+)"', page))
        assert all(tail.count("tail") == 400 for _, tail in found)
        return [int(n) for n, _ in found]

    assert entries("text=") == list(range(450))
    assert entries("level=warning") == [0, 100, 200, 300, 400]
    assert entries(urlencode({"text": "ENTRY 44."})) == [44]
    assert entries(urlencode({"text": "tail é", "level": "WARNING"})) == [0, 100, 200, 300, 400]


def test_a_wrong_address_gets_a_page_that_says_why(serve):
    daemon = serve(talker=TALKER)
    job = daemon.submit("a/b ?", run_at="2200-01-01T00:00:00Z")
    assert "2200-01-01" in view(daemon, f"/ui/jobs/{job}")
    assert "No items yet" in view(daemon, f"/ui/jobs/{job}/items")
    assert "The log is empty" in view(daemon, f"/ui/jobs/{job}/log")
    for path, status, why in [
        ("/ui/jobs/nope", 404, 'no job has the id "nope"'),
        ("/ui/spiders/shop/nope", 404, "no spider is named"),
        ("/ui/schedules/nope", 404, "nope"),
        ("/ui/nope", 404, "there is no view"),
        ("/ui/jobs?state=odd", 400, "odd"),
        (f"/ui/jobs/{job}/items?offset=-1", 400, "offset"),
        (f"/ui/jobs/{job}/log?level=loud", 400, "level must be one of"),
    ]:
        assert why in view(daemon, path, status)
    assert "no job" in daemon.post("/jobs/nope/rerun").problem(404)
    assert "fetch it again" in daemon.post("/ui/pages/nope/matches", {"css": "p"}).problem(404)


def test_with_no_spider_only_public_and_allowed_addresses_are_fetched(serve, site):
    daemon = serve(talker=TALKER)
    assert "--allow-address" in daemon.post("/ui/pages", {"url": site.url}).problem(403)
    assert "http://" in daemon.post("/ui/pages", {"url": "file:///page.html"}).problem(400)
    assert site.visits == []
    site["/large"] = "x" * (9 << 20)
    wanted = {"url": f"{site.url}/large", "spider": "a/b ?"}
    assert "larger than 8 MiB" in daemon.post("/ui/pages", wanted).problem(400)


def test_a_session_is_no_way_past_the_other_guards(serve):
    daemon = serve(talker=TALKER, env={"NETWEIR_TOKEN": "sesame"})
    assert daemon.get("/", BROWSER).headers["Location"] == "/ui/sign-in?next=%2F"
    daemon.get("/ui/jobs").problem(401)
    daemon.post("/ui/pages", {"url": "x"}).problem(401)
    assert "Set-Cookie" not in daemon.post("/ui/sign-in", "token=", FORM).headers

    signed = daemon.post("/ui/sign-in", "token=sesame&next=//other.test", FORM)
    assert signed.headers["Location"] == "/"
    cookie, *flags = signed.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Strict"} <= set(flags)
    daemon.get("/jobs", {"Cookie": f"a=b; {cookie}"}).ok()
    daemon.get("/jobs", {"Cookie": cookie[:-1]}).problem(401)
    foreign = {"Cookie": cookie, "Sec-Fetch-Site": "same-site"}
    daemon.post("/crawl", {"spider": "a/b ?"}, foreign).problem(403)
    daemon.post("/ui/sign-in", "token=sesame", FORM | foreign).problem(403)
    assert 'href="/ui/jobs">Go on' in view(daemon, "/ui/jobs", 403, foreign)


def test_a_route_of_a_project_does_not_see_the_session(serve):
    source = """
        @netweir.route("/echo")
        def echo(request):
            return {"cookie": request.headers.get("cookie")}
    """
    daemon = serve(echo=source, env={"NETWEIR_TOKEN": "sesame"})
    cookie = daemon.post("/ui/sign-in", "token=sesame", FORM).headers["Set-Cookie"].split(";")[0]
    assert daemon.get("/projects/shop/echo", {"Cookie": f"{cookie}; a=b"}).ok() == {"cookie": "a=b"}


def test_a_scrapy_spider_has_the_same_views_but_no_pause(serve, site, tmp_path):
    daemon = serve("--project", ScrapyProject(tmp_path / "old", site).root, env=ENV)
    for spider, can_pause in ("books", False), ("ported", True):
        job = daemon.submit(spider, run_at="2200-01-01T00:00:00Z")
        assert (">Pause<" in view(daemon, f"/ui/jobs/{job}")) == can_pause
    job = daemon.wait(daemon.post(f"/jobs/{daemon.submit('books')}/rerun").ok(202)["id"])["id"]
    assert "<polyline" in view(daemon, f"/ui/jobs/{job}")
    assert view(daemon, f"/ui/jobs/{job}/items").count("<strong>100%") == 3
    assert 'class="entry info"' in view(daemon, f"/ui/jobs/{job}/log")
    assert daemon.post("/ui/pages", {"url": site.url, "spider": "books"}).ok()["status"] == 200
