"""`Expect`: a spider's own idea of a good run."""

import netweir
import pytest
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
