"""`Expect`: a spider's own idea of a good run."""

import re

import netweir
import pytest
from support.project import wait_until
from support.site import links


def spider(expect):
    return f"""
        class Books(netweir.Spider):
            start_urls = [SITE + "/"]
            settings = netweir.Settings(throttle=False)
            expect = netweir.Expect({expect})
            def parse(self, page):
                yield from page.follow_all(css="a", callback=self.book)
            def book(self, page):
                yield {{"title": "Dune", "price": page.json()}}
    """


@pytest.fixture(autouse=True)
def four_books_and_an_error(site):
    site["/"] = links(*"abcde")
    for path, price in zip("abcde", ["0", "9.5", "null", '" "', "broken"], strict=True):
        site[f"/{path}"] = price


@pytest.mark.parametrize(
    ("expect", "error"),
    [
        ("items=4, fields={'title': 1, 'price': 0.5}, error_share=0.2, drop=0", None),
        ("items=5", "expects at least 5 items, and there were 4"),
        ("fields={'price': 0.95}", "expects price in 95% of items, and 2 of 4 had it"),
        ("fields={'author': 0.1}", "0 of 4 had it"),
        ("error_share=0.1", "1 of 6 requests ended in an error"),
    ],
)
def test_a_run_that_misses_its_expect_fails_and_keeps_its_items(crawl, expect, error):
    ran = crawl(spider(expect), status=1 if error else 0)
    assert len(ran.items) == 4
    assert not error or error in ran.stderr.splitlines()[-1]


def test_drop_compares_with_the_last_finished_job_of_the_same_arguments(site, serve):
    daemon = serve(books=spider("drop=0.3"))

    def run(pages, **args):
        site["/"] = links(*pages)
        job = daemon.crawl("Books", args=args)
        return job["state"], job["error"]

    fell = "items fell by 50%, from 4 to 2, and the spider expects at most 30%"
    assert run("abcd", x="1", y="2") == ("finished", None)
    assert run("a", x="2", y="2") == ("finished", None)
    assert run("ab", y="2", x="1") == ("failed", fell)
    assert run("ab", x="1", y="2") == ("failed", fell)
    assert run("abc", x="1", y="2") == ("finished", None)


@pytest.mark.parametrize("wrong", [{"items": -1}, {"fields": {"price": 95}}, {"drop": "half"}])
def test_a_wrong_expect_is_refused_where_it_is_written(wrong):
    with pytest.raises(ValueError, match="Expect's"):
        netweir.Expect(**wrong)


NIGHTLY = """
    class Titles(netweir.Spider):
        start_urls = [SITE + "/titles"]
        settings = netweir.Settings(feeds=[{feed!r}])
        expect = {expect}
        def parse(self, page):
            yield from ({{"title": title}} for title in page.css("h1::text").getall())
"""


@pytest.mark.parametrize(
    ("feed", "expect", "status", "lines"),
    [
        ("latest.jsonl", None, 1, [1]),
        ("latest.jsonl", "netweir.Expect(items=0)", 0, [0]),
        ("{job}.jsonl", None, 0, [0, 1]),
    ],
)
def test_an_empty_crawl_does_not_wipe_a_feed(crawl, project, site, feed, expect, status, lines):
    site["/titles"] = ["<h1>Dune</h1>", "<h2>Dune</h2>"]
    source = NIGHTLY.format(feed=feed, expect=expect)
    crawl(source)
    crawl(source, status=status)
    files = project.root.glob("*.jsonl")
    assert sorted(len(file.read_text().splitlines()) for file in files) == lines


def test_an_operator_hears_why_an_empty_job_failed(serve, site):
    site["/titles"] = "<h2>Dune</h2>"
    daemon = serve(titles=NIGHTLY.format(feed="latest.jsonl", expect=None))
    job = daemon.crawl("Titles")
    assert (job["state"], job["deliveries"][0]["state"]) == ("failed", "skipped")
    wait_until(lambda: re.search(r"WARN a job ended.*there were no items", daemon.output))
    assert daemon.parse("Titles", f"{site.url}/titles").ok()["items"] == []
