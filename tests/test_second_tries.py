"""What a resumed job fetches again, and which items it remembers."""

import signal
import threading

import pytest
from support.project import wait_until
from support.site import Reply, links, redirect

NAMES = list("abcdef")
SPIDER = """
    import os

    class Title(netweir.Item):
        title = netweir.css("h1::text")

    class Books(netweir.Spider):
        name = "books"
        start_urls = [SITE + "/"]
        settings = netweir.Settings(throttle=False, retries=0, obey_robots=False)
        rules = [netweir.Follow("a", {handling})]

        def book(self, page):
            title = page.css("h1::text").get()
            if title == "/a":
                yield {{"title": title}}
            if title is None or (title == "/a" and os.path.exists("fault")):
                raise KeyError("h1")
            if title != "/a":
                yield {{"title": title}}
"""
CALLBACK, EXTRACT = 'callback="book"', "extract=Title"


def titles(items):
    return sorted(item["title"].lstrip("/") for item in items)


def break_most(shop, outage):
    """All but `a` fail. `b` is reached by a redirect."""
    shop["/"], shop["/to-b"] = links("a", "to-b", *NAMES[2:]), redirect("/b")
    shop.pages.update({f"/{name}": outage for name in NAMES[1:]})


def mend(shop, names):
    for name in names:
        del shop.pages[f"/{name}"]


@pytest.mark.parametrize(
    ("handling", "outage"),
    [
        (CALLBACK, lambda _: None),
        (CALLBACK, Reply(status=403)),
        (CALLBACK, "<p>Back soon</p>"),
        (EXTRACT, Reply("<h1>Sorry</h1>", 503)),
    ],
    ids=["hang-up", "block", "raising callback", "server error"],
)
def test_a_failed_job_is_completed_by_resuming_it(serve, shop, handling, outage):
    break_most(shop, outage)
    daemon = serve(books=SPIDER.format(handling=handling))
    job = daemon.crawl("books", id="j")
    assert (job["state"], job["stats"]["errors"]) == ("failed", 5)

    mend(shop, "b")
    daemon.post("/jobs/j/resume").ok()
    job = daemon.wait("j")
    assert (job["state"], job["stats"]["errors"], job["stats"]["requests"]) == ("failed", 4, 7)

    mend(shop, "cdef")
    daemon.post("/jobs/j/resume").ok()
    job = daemon.wait("j")
    assert job["state"] == "finished" and titles(daemon.items("j")) == NAMES
    wanted = {"pages": 7, "requests": 7, "errors": 0, "failed_requests": 0, "error_kinds": {}}
    assert wanted.items() <= job["stats"].items() and job["stats"]["statuses"] == {"200": 7}
    assert shop.paths.count("/") == shop.paths.count("/a") == 1


def test_a_callback_that_raised_after_an_item_does_not_run_again(serve, project, shop):
    break_most(shop, Reply(status=403))
    (project.root / "fault").touch()
    daemon = serve(books=SPIDER.format(handling=CALLBACK))
    assert daemon.crawl("books", id="j")["stats"]["errors"] == 6
    mend(shop, NAMES[1:])
    daemon.post("/jobs/j/resume").ok()
    assert daemon.wait("j")["stats"]["errors"] == 1 and titles(daemon.items("j")) == NAMES


@pytest.mark.parametrize(("stop", "errors"), [("pause", 1), ("cancel", 0)])
def test_a_cancel_gives_a_failed_request_another_try_and_a_pause_does_not(
    serve, shop, stop, errors
):
    go_on = threading.Event()
    shop["/"], shop["/b"] = links("a", "b", "c"), [Reply(status=403), "<h1>/b</h1>"]
    shop["/c"] = lambda _: go_on.wait(60) and "<h1>/c</h1>"
    daemon = serve(books=SPIDER.format(handling=CALLBACK))
    job = daemon.submit("books")
    wait_until(lambda: daemon.job(job)["stats"]["requests"] == 3)
    daemon.post(f"/jobs/{job}/{stop}").ok()
    go_on.set()
    daemon.post(f"/jobs/{job}/resume").ok()
    stats = daemon.wait(job)["stats"]
    assert (stats["errors"], stats["items"]) == (errors, 3 - errors)


def test_a_checkpoint_goes_on_from_max_errors_with_the_requests_that_failed(crawl, shop):
    break_most(shop, Reply(status=403))
    source, settings = SPIDER.format(handling=EXTRACT), {"checkpoint": "saved", "max_errors": 2}
    crawl(source, status=1, **settings)
    mend(shop, NAMES[1:])
    assert titles(crawl(source, **settings).items) == NAMES


@pytest.mark.parametrize("parts", ["", "pipelines = [lambda item: item]"])
def test_drop_duplicates_remembers_across_a_crash(serve, shop, parts):
    def book(title):
        return f"<div class=book><h1>{title}</h1></div>"

    go_on = threading.Event()
    shop["/a"], shop["/b"] = book("Dune") + links("b", "c"), book("Emma")
    shop["/c"] = lambda _: go_on.wait(60) and book("Dune") + links("d", "e")
    shop["/d"], shop["/e"] = book("Emma"), book("Edda")
    daemon = serve(
        books=f"""
        class Books(netweir.SampleSpider):
            name, drop_duplicates = "books", True
            samples = [netweir.Sample(SITE + "/a", {{"title": "Dune"}})]
            {parts}
        """
    )
    job = daemon.submit("books")
    wait_until(lambda: len(daemon.items(job)) == 2)
    daemon.stop(signal.SIGKILL)
    go_on.set()
    daemon.start()
    assert daemon.wait(job)["stats"]["dropped"] == 2
    assert titles(daemon.items(job)) == ["Dune", "Edda", "Emma"]
