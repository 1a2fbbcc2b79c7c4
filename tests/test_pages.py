"""`Page` and `Request`, as unit tests of spiders use them, and what a request sends."""

import gc
import json
import weakref

import netweir
import pytest

URL = "https://shop.example/books/index.html"


def test_a_page_can_be_made_from_text():
    page = netweir.Page(URL + "#top", body="<meta charset=koi8-r><h1>Café</h1>", meta={"n": 1})
    assert (page.url, page.status, page.depth, page.encoding) == (URL, 200, 0, "utf-8")
    assert page.css("h1::text").get() == page.xpath("//h1[.=$t]/text()", t="Café").get() == "Café"
    assert page.body == page.text.encode()
    assert page.meta == page.request.meta == {"n": 1}


def test_replace_changes_only_what_it_is_given():
    page = netweir.Page(URL, b"caf\xe9", status=404, headers={"X-Tag": ["a", "b"]}, meta={"n": 1})
    again = page.replace(encoding="latin_1")
    assert (again.text, again.status, again.meta) == ("café", 404, {"n": 1})
    assert (again.headers["x-tag"], again.headers.getlist(b"X-TAG")) == ("a, b", ["a", "b"])
    data = page.replace(body='{"a": [1]}')
    assert data.json() == {"a": [1]} and data.json() is data.json()


@pytest.mark.parametrize("content_type", ["application/json", "text/html", None])
def test_selectors_find_nothing_in_json(content_type):
    page = netweir.Page(URL, '{"title": "Dune"}', headers={"Content-Type": content_type})
    assert (page.css("h1").getall(), page.xpath("//h1").get()) == ([], None)


def test_follow_takes_text_elements_and_attributes():
    page = netweir.Page(URL, "<a href=' a.html#x '>A</a><a>none</a><a href=/b?q=1>B</a>")
    both = ["https://shop.example/books/a.html#x", "https://shop.example/b?q=1"]
    for requests in [
        page.follow_all(css="a"),
        page.follow_all(xpath="//a/@href"),
        page.follow_all(page.css("a::attr(href)").getall()),
        [page.follow(link) for link in page.css("a[href]")],
    ]:
        assert [request.url for request in requests] == both
    with pytest.raises(ValueError, match="not NoneType"):
        page.follow(page.css("li.next a::attr(href)").get())


def test_a_query_is_written_in_the_encoding_of_its_page():
    page = netweir.Page(URL, "<meta charset=windows-1251><p>".encode("cp1251"))
    assert page.urljoin("/я?q=я") == "https://shop.example/%D1%8F?q=%FF"


def test_a_request_shows_what_it_was_given():
    request = netweir.Request(URL + "?a=1", "book", params={"b": [2, "x y"], "c": None}, json=[1])
    assert (request.url, request.method) == (URL + "?a=1&b=2&b=x+y", "POST")
    assert (request.body, request.headers["Content-Type"]) == (b"[1]", "application/json")
    other = request.replace(callback=None, priority=3, method="put")
    assert (other.callback, other.priority, other.method, other.body) == (None, 3, "PUT", b"[1]")
    assert request.callback == "book"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "/relative"}, "must start with http:// or https://"),
        ({"calback": "x"}, 'did you mean "callback"'),
        ({"callback": 3}, "must be a method or its name"),
        ({"body": {"a": 1}}, "body: must be text or bytes, not dict"),
        ({"body": "a", "json": {}}, "only one of"),
        ({"headers": {"X-A": "1\r\nX-B: 2"}}, "line break"),
        ({"cookies": {"a": "1; b=2"}}, "semicolon"),
        ({"timeout": 0}, "above 0"),
        ({"method": "GET /"}, "not an HTTP method"),
    ],
)
def test_a_wrong_request_is_refused_where_it_is_made(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        netweir.Request(**{"url": URL} | options)


def test_a_spider_that_keeps_its_requests_is_still_freed():
    spider = netweir.Spider()
    spider.later = [netweir.Request(URL, spider.parse)]
    alive = weakref.ref(spider)
    del spider
    gc.collect()
    assert alive() is None


def test_each_part_of_a_request_reaches_the_server(site, crawl):
    site["*"] = "page"
    crawl("""
        class Sends(netweir.Spider):
            def start(self):
                yield netweir.Request(SITE + "/form", data={"q": "é &", "n": [1, 2]})
                yield netweir.Request(SITE + "/json", method="patch", json={"a": None})
                request = netweir.Request(SITE + "/", auth=("me", "pw"), cookies={"id": 7})
                request.headers["X-Late"] = "yes"
                yield request
            def parse(self, page):
                if page.url == SITE + "/":
                    yield page.follow("next", params={"page": 2})
    """)
    (form,), (data,), (home,) = (site.visits_to(path) for path in ["/form", "/json", "/"])
    assert (form.method, form.body) == ("POST", b"q=%C3%A9+%26&n=1&n=2")
    assert form.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert (data.method, json.loads(data.body)) == ("PATCH", {"a": None})
    sent = [home.headers[name] for name in ["Authorization", "Cookie", "X-Late"]]
    assert sent == ["Basic bWU6cHc=", "id=7", "yes"]
    assert site.visits_to("/next?page=2")[0].headers["Referer"] == site.url + "/"
