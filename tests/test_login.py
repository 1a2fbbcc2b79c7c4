"""`Login`: the first one, the next ones, and those that fail."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import members
from support.members import PASSWORD, Members
from support.project import wait_until
from support.site import Reply, redirect

PAGES = [f"/p/{n:02}" for n in range(40)]


@pytest.fixture
def spider(site):
    return lambda *args, **named: members.spider(*args, **named).replace("{SITE}", site.url)


def test_a_login_leaves_no_trace_in_items_logs_cache_or_archives(site, crawl, spider, project):
    club = Members(site)
    site["/robots.txt"] = "User-agent: *\nDisallow: /login\nDisallow: /session"
    body = "def closed(self, _): self.logger.info(self.login.password + repr(self.login))"
    files = {"cache": "cache", "warc": "a.warc", "har": "a.har"}
    ran = crawl(spider("/a", "/b", body=body), log_level="DEBUG", **files)
    assert ran.values("title") == ["/a", "/b"] and club.tries == 1
    assert "2 pages" in ran.stderr and "sesame" not in ran.stderr
    kept = [file for file in project.root.rglob("*") if file.is_file() and file.suffix != ".py"]
    text = b"".join(file.read_bytes() for file in kept)
    assert b"<h1>/a</h1>" in text
    assert not any(word in text for word in (b"sesame", b"/register", b"Welcome"))


@pytest.mark.parametrize(
    "refusal",
    [None, Reply(status=401), Reply(members.FORMS), Reply(members.FORMS, 403)],
    ids=["redirect", "401", "form", "form and 403"],
)
@pytest.mark.parametrize("uses", [3, 15])
def test_an_ended_session_is_renewed_once_for_all(site, crawl, spider, refusal, uses):
    club = Members(site, uses, refusal)
    ran = crawl(spider(*PAGES))
    assert ran.values("title") == PAGES and " 0 errors" in ran.stderr
    assert club.tries == -(-len(PAGES) // uses)
    assert len([path for path in site.paths if path.startswith("/login")]) == club.tries


@pytest.mark.parametrize("reply", [redirect("/login"), Reply(status=401)], ids=["redirect", "401"])
def test_a_page_that_no_session_opens_is_one_error(site, crawl, spider, reply):
    club = Members(site)
    site["/admin"] = reply
    ran = crawl(spider("/admin", *PAGES))
    assert ran.values("title") == PAGES and " 1 errors" in ran.stderr
    assert club.tries == len(site.visits_to("/admin")) == 2


@pytest.mark.parametrize(("link", "tries"), [("", 3), ("<a class=logout></a>", 1)])
def test_a_login_form_on_every_page_costs_no_page(site, crawl, spider, link, tries):
    club = Members(site)
    site["*"] = lambda visit: club.page(visit) + link + members.FORMS
    ran = crawl(spider(*PAGES, login="success='a.logout'"))
    assert ran.values("title") == PAGES and club.tries == tries


def test_the_link_that_logs_out_costs_no_other_page(site, crawl, spider):
    club = Members(site)
    site["/logout"] = lambda _: club.sessions.clear() or redirect("/login")
    assert crawl(spider("/logout", *PAGES)).values("title") == PAGES


@pytest.mark.parametrize(
    ("login", "reply", "why"),
    [
        ("", None, "asks for a password again"),
        ("", Reply(status=403), "status 403"),
        ("success='a.logout'", "<p>No such user</p>", "matches success="),
    ],
)
def test_a_wrong_password_fails_the_run_after_one_try(site, crawl, spider, login, reply, why):
    club = Members(site)
    if reply:
        site["/session"] = reply
    ran = crawl(spider("/a", password="mistaken", login=login), status=1)
    assert why in ran.stderr and "login_failed" in ran.stderr and "mistaken" not in ran.stderr
    assert club.tries == 1 and "/a" not in site.paths


def test_the_password_goes_to_no_host_that_the_spider_does_not_name(
    site, other_site, crawl, spider
):
    Members(site)
    site["/session"] = redirect(other_site.url, 307)
    assert "the password would go to" in crawl(spider("/a"), status=1).stderr
    site["/login"] = members.FORMS.replace("/session", other_site.url)
    assert "the password would go to" in crawl(spider("/a"), status=1).stderr
    assert not other_site.visits


def test_middlewares_see_the_requests_of_a_login(site, crawl, spider):
    Members(site)
    signer = """
        class Signer:
            def process_request(self, request, spider):
                request.headers["X-Signed"] = "yes"
    """
    assert crawl(signer + spider("/a", body="middlewares = [Signer]")).values("title") == ["/a"]
    assert site.visits_to("/session")[0].headers["X-Signed"] == "yes"


def test_samples_are_fetched_with_the_session(site, crawl):
    club = Members(site)
    ran = crawl(f"""
        class Learner(netweir.SampleSpider):
            start_urls = [SITE + "/b"]
            samples = [netweir.Sample(SITE + "/a", {{"title": "/a"}})]
            login = netweir.Login(SITE + "/login", "ann@shop.test", {PASSWORD!r})
    """)
    assert "/b" in ran.values("title") and club.tries == 1


def test_realtime_calls_and_checks_share_a_session_and_a_refusal(site, serve, spider):
    club = Members(site)
    wrong = spider(password="mistaken").replace('"club"', '"wrong"')
    daemon = serve("--realtime-workers", "1", club=spider(), wrong=wrong)

    def call(name, **options):
        with ThreadPoolExecutor(4) as pool:
            return [*pool.map(lambda _: daemon.parse(name, site.url + "/a", **options), range(8))]

    assert all(reply.ok()["items"] == [{"title": "/a"}] for reply in call("club"))
    assert daemon.get("/check", spider="club").ok()["ok"] and club.tries == 1
    club.sessions.clear()
    assert all(reply.ok()["items"] for reply in call("club", cookies={"mine": "1"}))
    assert daemon.parse("club", site.url + "/last").ok()["items"] and club.tries == 2
    assert "mine" not in site.visits_to("/last")[0].headers["Cookie"]

    assert all("check the user name" in reply.problem(502) for reply in call("wrong"))
    assert not daemon.get("/check", spider="wrong").ok()["ok"] and club.tries == 3
    job = daemon.crawl("wrong", start_urls=[site.url + "/a"])
    assert (job["state"], job["finish_reason"]) == ("failed", "login_failed")


def test_the_session_survives_a_resume(site, serve, spider):
    club, release = Members(site), threading.Event()
    site["/slow"] = lambda visit: release.wait() and club.page(visit)
    daemon = serve(club=spider("/a", "/slow"))
    job = daemon.submit("club")
    wait_until(lambda: site.visits_to("/slow"))
    daemon.stop()
    release.set()
    daemon.start()
    assert daemon.wait(job)["state"] == "finished" and club.tries == 1
    assert sorted(item["title"] for item in daemon.items(job)) == ["/a", "/slow"]


def test_a_wrong_login_is_refused_where_it_is_written():
    import netweir

    with pytest.raises(TypeError, match="is its variable set"):
        netweir.Login("http://shop.test/", "ann", None)
    with pytest.raises(ValueError, match="http"):
        netweir.Login("/login", "ann", "secret")
    with pytest.raises(ValueError, match="a\\["):
        netweir.Login("http://shop.test/", "ann", "secret", "a[")
