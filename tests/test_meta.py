"""Scrapy's `meta` keys, which steer a ported spider's requests as they did there."""

import threading

import pytest
from support.project import wait_until
from support.site import Reply, redirect
from support.unattended import killed

SESSIONS = """
    class Sessions(netweir.Spider):
        name = "sessions"
        settings = netweir.Settings(throttle=False, per_domain=1)

        def start(self):
            for jar, name in [(None, "all"), (1, "ann"), ("1", "bo")]:
                yield netweir.Request(f"{SITE}/in?{name}", meta={"cookiejar": jar})

        def parse(self, page):
            name = page.url.rpartition("?")[2]
            options = {"callback": self.who, "dont_filter": True}
            yield page.follow("/who", meta=page.meta, cb_kwargs={"name": name}, **options)
            if name == "ann":
                yield page.request.replace(meta=None, cb_kwargs={"name": "left"},
                                           url=SITE + "/who", **options)

        def who(self, page, name):
            yield {name: page.text}
"""
APART = {"all": "u=all", "ann": "u=ann", "bo": "u=bo", "left": "u=all"}


@pytest.fixture(autouse=True)
def members(site):
    def log_in(visit):
        name = visit.path.partition("?")[2]
        return redirect(f"/home?{name}", **{"Set-Cookie": f"u={name}"})

    site["/in"], site["/home"] = log_in, "welcome"
    site["/who"] = lambda visit: visit.headers.get("Cookie", "nobody")


def merged(items):
    return {name: value for item in items for name, value in item.items()}


def test_each_cookiejar_is_a_session_of_its_own_in_the_cache_too(crawl, site):
    assert merged(crawl(SESSIONS, cache="cache").items) == APART
    assert site.visits_to("/home?bo")[0].headers["Cookie"] == "u=bo"
    site.visits.clear()
    assert merged(crawl(SESSIONS, cache="cache").items) == APART
    assert not site.visits


def test_the_sessions_outlast_a_pause(serve, site):
    answer, go_on = site.pages["/who"], threading.Event()
    site["/who"] = lambda visit: go_on.wait(60) and answer(visit)
    daemon = serve(sessions=SESSIONS)
    job = daemon.submit("sessions")
    wait_until(lambda: "/who" in site.paths)
    daemon.post(f"/jobs/{job}/pause").ok()
    go_on.set()
    daemon.post(f"/jobs/{job}/resume").ok()
    daemon.wait(job)
    assert merged(daemon.items(job)) == APART


def test_a_session_for_each_request_is_stored_once_and_outlasts_a_crash(serve, site):
    source = """
        class Many(netweir.Spider):
            settings = netweir.Settings(throttle=False)

            def start(self):
                for n in range(600):
                    yield netweir.Request(f"{SITE}/in?{n}", meta={"cookiejar": n})

            def parse(self, page):
                n = page.meta["cookiejar"]
                yield page.follow(f"/who?{n}", self.who, meta={"cookiejar": n}, priority=-1)
                yield {"in": n}

            def who(self, page):
                yield {page.meta["cookiejar"]: page.text}
    """
    answer, go_on = site.pages["/who"], threading.Event()
    site["/in"] = lambda it: Reply(headers={"Set-Cookie": f"u={it.path.partition('?')[2]}"})
    site["/who"] = lambda visit: go_on.wait(60) and answer(visit)
    daemon = serve(many=source)
    job = daemon.submit("Many")
    wait_until(lambda: daemon.job(job)["stats"]["items"] > 400, 60)
    with killed(daemon):
        go_on.set()
    daemon.wait(job)
    assert merged(daemon.items(job)) | {"in": 0} == {"in": 0} | {
        str(n): f"u={n}" for n in range(600)
    }


def one_by_one(*steps):
    """A spider that asks for each URL with its `meta`, and gives the text of each page."""
    return f"""
    class Steps(netweir.Spider):
        allowed_domains = [SITE]
        steps = iter({list(steps)!r})

        def parse(self, page=None, error=None):
            if page and not error:
                yield {{"text": page.text}}
            if step := next(self.steps, None):
                url = step[0] if "//" in step[0] else SITE + step[0]
                yield netweir.Request(url, errback=self.parse, meta=step[1], taskid=step)

        start = parse
    """


def texts(ran):
    return [item["text"] for item in ran.items]


def test_dont_merge_cookies_sends_none_and_keeps_none(crawl):
    bare = {"dont_merge_cookies": True, "cookiejar": 1}
    steps = [("/in?ann", {}), ("/who", bare), ("/in?bo", bare), ("/who", {})]
    assert texts(crawl(one_by_one(*steps))) == ["welcome", "nobody", "welcome", "u=ann"]


def test_a_request_may_pass_robots_txt_the_cache_and_allowed_domains(crawl, site, other_site):
    site["/robots.txt"] = "User-agent: *\nDisallow: /closed"
    site["/closed"], site["/now"], other_site["/"] = "closed", ["early", "late"], "other"
    source = one_by_one(
        ("/closed", {"dont_obey_robotstxt": True}),
        ("/now", {"dont_cache": True}),
        (other_site.url, {"allow_offsite": True}),
    )
    for now in ("early", "late"):
        ran = crawl(source, "--allow-address", "127.0.0.1", cache="cache")
        assert texts(ran) == ["closed", now, "other"]


def test_max_retry_times_replaces_the_setting(crawl, site):
    site["/busy"] = [Reply(status=503), "served"]
    assert texts(crawl(one_by_one(("/busy", {"max_retry_times": 1})), retries=0)) == ["served"]


@pytest.mark.parametrize(
    ("meta", "advice"), [({"playwright": True}, "browser=True"), ({"bindaddress": "a"}, "proxy")]
)
def test_a_key_that_cannot_be_obeyed_is_refused(crawl, site, meta, advice):
    assert advice in crawl(one_by_one(("/home", meta)), status=1).stderr
    assert not site.visits
