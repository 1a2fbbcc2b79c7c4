"""Sitemaps, from the command line and as jobs."""

import gzip
import os
import signal
import threading

import pytest
from support.project import wait_until
from support.site import Reply, links, redirect

XMLNS = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'


def urlset(site, *paths):
    entries = "".join(f"<url><loc>{site.url}{path}</loc></url>\n" for path in paths)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<urlset {XMLNS}>\n{entries}</urlset>'


def index(site, *paths):
    entries = "".join(f"<sitemap><loc>{site.url}{path}</loc></sitemap>" for path in paths)
    return f"<sitemapindex {XMLNS}>{entries}</sitemapindex>"


def spider(body="", start="/map"):
    return f"""
    class Pages(netweir.Spider):
        name = "pages"
        sitemap_urls = [SITE + {start!r}]
        def parse(self, page):
            yield {{"path": page.url.removeprefix(SITE), "by": "parse"}}
        {body}
    """


def routes(ran):
    return {item["path"]: item["by"] for item in ran.items}


def test_a_sitemap_gives_the_same_urls_however_it_is_written_and_served(crawl, shop):
    def packed(text, times=1):
        data = text.encode() if isinstance(text, str) else text
        return packed(gzip.compress(data), times - 1) if times else data

    def plain(name):
        return urlset(shop, f"/{name}?a=1&amp;b=2")

    def url(name):
        return f"{shop.url}/{name}?a=1&b=2"

    encoded = {"Content-Encoding": "gzip"}
    forms = {
        "file": Reply(packed(plain("file")), content_type="application/gzip"),
        "encoded": Reply(packed(plain("encoded")), headers=encoded, content_type="text/xml"),
        "both": Reply(packed(plain("both"), 2), headers=encoded, content_type="application/gzip"),
        "neither": Reply(plain("neither"), content_type="application/x-gzip"),
        "html": Reply(plain("html"), content_type="text/html"),
        "spaced": "\ufeff\r\n  " + plain("spaced").replace("<loc>", "<loc>\r\n  "),
        "warned": "<br><b>Warning</b>: in a script\n" + plain("warned"),
        "wide": Reply(plain("wide").encode("utf-16"), content_type=None),
        "bare": plain("bare").replace("&amp;", "&"),
        "cdata": f"<urlset><url><loc><![CDATA[{url('cdata')}]]></loc></url></urlset>",
        "relative": "<urlset><url><loc>/relative?a=1&amp;b=2</loc></url></urlset>",
        "prefixed": f"""<s:urlset xmlns:s="s"><s:url><s:loc>{url("prefixed")}</s:loc></s:url>
            </s:urlset>""",
        "images": f"""<urlset {XMLNS} xmlns:image="i"><!-- <url><loc>/no</loc></url> --><url>
            <image:image><image:loc>/no.png</image:loc></image:image><image:loc>/no</image:loc>
            <image xmlns="i"><loc>/no.gif</loc></image><loc>{url("images")}</loc></url></urlset>""",
        "text": Reply(f"\ufeff\r\n{url('text')} \r\n\r\n", content_type="text/plain"),
        "textfile": Reply(packed(url("textfile")), content_type="application/gzip"),
        "rss": f"""<rss><channel><link>/no</link><image><url>/no</url></image>
            <item><title>No page</title></item><item><link>{url("rss")}</link></item>
            </channel></rss>""",
        "atom": f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="/no"/><entry>
            <link rel="edit" href="/no"/><link href="{url("atom")}"/></entry></feed>""",
    }
    for name, page in forms.items():
        shop[f"/{name}.xml.gz"] = page
    shop["/map"] = index(shop, *(f"/{name}.xml.gz?from=1" for name in forms))
    ran = crawl(spider())
    assert ran.values("path") == sorted(f"/{name}?a=1&b=2" for name in forms)
    assert "ERROR" not in ran.stderr


def test_robots_txt_and_looping_indexes_use_up_no_depth(crawl, shop):
    shop["/robots.txt"] = f"User-agent: *\nDisallow: /secret\nSITEMAP:{shop.url}/one # all"
    shop["/one"] = index(shop, "/one", "/moved")
    shop["/moved"] = redirect("/two")
    shop["/two"] = index(shop, "/one", "/three")
    shop["/three"] = urlset(shop, "/a", "/a", "/secret")
    assert crawl(spider(start="/robots.txt"), max_depth=0).values("path") == ["/a"]
    assert shop.paths == ["/one", "/moved", "/two", "/three", "/a"]


def test_the_first_matching_rule_wins_and_other_urls_are_left(crawl, shop):
    shop["/map"] = index(shop, "/shop-map", "/blog-map")
    shop["/shop-map"] = urlset(shop, "/book/new", "/book/1", "/café", "/tag/1", "/item", "/about")
    body = """
        class Page(netweir.Item):
            path = netweir.css("h1::text")
            by = netweir.xpath("'item'")
        def new(self, page):
            return {"path": page.css("h1::text").get(), "by": "new"}
        def book(self, page):
            return {"path": page.css("h1::text").get(), "by": "book"}
        sitemap_follow = ["shop"]
        sitemap_rules = [
            (__import__("re").compile("NEW$", 2), new), ("/book/", "book"), ("café", "parse"),
            ("/tag/", lambda page: {"path": "/tag/1", "by": "lambda"}), ("/item", Page),
        ]"""
    assert routes(crawl(spider(body))) == {
        "/book/new": "new",
        "/book/1": "book",
        "/caf%C3%A9": "parse",
        "/tag/1": "lambda",
        "/item": "item",
    }
    assert not {"/blog-map", "/about"} & set(shop.paths)


@pytest.mark.parametrize("rule", ['allow="/book/"', '"h3 a"'])
def test_rules_give_each_listed_item_once_and_none_for_other_pages(crawl, shop, rule):
    shop["/map"] = urlset(shop, "/book/1", "/list")
    shop["/list"] = f"<h1>List</h1><h3>{links('/book/1', '/book/2')}</h3>"
    ran = crawl(f"""
        class Book(netweir.Item):
            path = netweir.css("h1::text")
        class Books(netweir.Spider):
            sitemap_urls = [SITE + "/map"]
            rules = [netweir.Follow({rule}, extract=Book)]
    """)
    assert ran.values("path") == ["/book/1", "/book/2"]


def test_a_filter_sees_each_entry_and_alternates_can_be_asked_for(crawl, shop):
    shop["/map"] = """<urlset xmlns:x="http://www.w3.org/1999/xhtml">
        <url><loc>/old</loc><lastmod>2019-01-01</lastmod></url>
        <url><lastmod>2026-01-01</lastmod><loc>/new</loc><x:link rel="alternate" href="/neu"/></url>
    </urlset>"""
    assert crawl(spider()).values("path") == ["/new", "/old"]
    body = """
        sitemap_alternate_links = True
        def sitemap_filter(self, entries):
            yield from (entry for entry in entries if entry["lastmod"] > "2020")"""
    assert crawl(spider(body)).values("path") == ["/neu", "/new"]


@pytest.mark.parametrize(
    ("path", "page", "message"),
    [
        ("/map", "<!doctype html><html><a href='http://a.test/'>", "no sitemap: it is an HTML"),
        ("/map", '{"urls": []}', "this is no sitemap: it begins"),
        ("/map", "<products><url><loc>/a</loc></url></products>", "this is no sitemap"),
        ("/map", " ", "this is no sitemap: it is empty"),
        ("/map", Reply("<urlset/>", 404), "the sitemap has status 404"),
        ("/map", gzip.compress(b" " * 50_000, mtime=0), "past max_response_size (10000)"),
        ("/map", b"\x1f\x8b\x08" + b"\0" * 7 + b"\xff" * 9, "the gzip file is damaged"),
        ("/robots.txt", "User-agent: *\nAllow: /", "this robots.txt names no sitemap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sitemap_is_an_error_that_says_so(crawl, site, path, page, message):
    site[path] = page
    assert message in crawl(spider(start=path), status=1, max_response_size=10_000).stderr


@pytest.mark.parametrize("end", ["", "</urlset>"])
def test_a_sitemap_given_up_for_its_unclosed_comments_says_so(crawl, shop, end):
    first = urlset(shop, "/a").replace("</urlset>", end)
    shop["/map"] = first + "<!-- >" * 32 + urlset(shop, "/b")
    ran = crawl(spider())
    assert ran.values("path") == ["/a"]
    assert "32 or more comments or tags that are never closed" in ran.stderr


def test_bad_entries_and_a_missing_end_are_reported_and_the_rest_is_kept(crawl, shop):
    shop["/map"] = """<urlset>
        <url><loc>/a</loc>
        <url><loc>ftp://a.test/</loc></url>
        <url><lastmod>2026</lastmod></url>
        <url><loc>/b</loc></url>
        <url><loc>/hal"""
    ran = crawl(spider())
    assert ran.values("path") == ["/a", "/b"]
    assert 'line 3: "ftp://a.test/" is no http or https URL' in ran.stderr
    assert "line 4: the entry has no <loc>" in ran.stderr
    assert "cut short: it ends on line 6 with <urlset> still open" in ran.stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('sitemap_rules = [("/a", "prase")]', "no method 'prase'"),
        ('sitemap_rules = ("/a", "parse")', "must hold (pattern, callback) pairs"),
        ('sitemap_follow = ["("]', "sitemap_follow: "),
    ],
)
def test_a_wrong_declaration_is_refused_before_anything_is_fetched(crawl, site, body, message):
    assert message in crawl(spider(body), status=1).stderr
    assert site.visits == []


def test_a_sitemap_cannot_lead_to_a_local_address_that_the_spider_does_not_name(
    crawl, shop, other_site
):
    shop["/map"] = f"{shop.url}/a\n{other_site.url}/b"
    assert crawl(spider()).values("path") == ["/a"]
    assert other_site.visits == []


def test_a_sitemap_is_still_one_after_a_middleware_has_changed_its_request(crawl, shop):
    shop["/map"] = urlset(shop, "/a")
    body = """
        class Signs:
            def process_request(self, request):
                request.headers["X-Key"] = "k"
        middlewares = [Signs]"""
    assert crawl(spider(body)).values("path") == ["/a"]
    assert shop.visits_to("/map")[0].headers["X-Key"] == "k"


def test_a_long_sitemap_is_fetched_in_its_own_order(crawl, shop):
    paths = [f"/book/{number}" for number in range(1500)]
    shop["/map"] = urlset(shop, *paths)
    crawl(spider(), concurrency=1)
    assert shop.paths == ["/map", *paths]


def test_a_job_goes_on_with_its_sitemaps_and_their_rules_after_a_crash(serve, shop):
    killed = threading.Event()
    shop["/map"] = index(shop, "/first", "/second")
    shop["/first"] = urlset(shop, "/a", "/b")
    shop["/b"] = lambda _: killed.wait(30) and "b"
    shop["/second"] = lambda _: killed.wait(30) and urlset(shop, "/c")
    body = """
        settings = netweir.Settings(throttle=False)
        sitemap_rules = [("", lambda page: {"path": page.url.removeprefix(SITE)})]"""
    daemon = serve(spiders=spider(body))
    job_id = daemon.submit("pages", args={"anything": "at all"})
    wait_until(lambda: daemon.items(job_id))
    os.kill(daemon.workers[0], signal.SIGKILL)
    killed.set()
    job = daemon.wait(job_id)
    assert (job["state"], job["attempts"]) == ("finished", 2)
    assert sorted(item["path"] for item in daemon.items(job_id)) == ["/a", "/b", "/c"]
    assert len(shop.visits_to("/map")) == 1


def test_parse_with_rules_sends_a_page_where_sitemap_rules_would(project, shop):
    source = """
        class Books(netweir.Spider):
            allowed_domains = [SITE]
            sitemap_rules = [("/toy/", "toy"), ("/book/", "book")]
            def toy(self, page): return {"kind": "toy"}
            def book(self, page): return {"kind": "book"}
    """
    project.write("books.py", source)
    assert "{'kind': 'book'}" in project.run("parse", "-r", f"{shop.url}/book/1").stdout


def test_a_list_of_urls_that_is_missing_is_an_error(crawl, site):
    site["/urls.txt"], site["/"] = Reply("", 404), "<h1>Home</h1>"
    ran = crawl("""
        class Listed(netweir.Spider):
            start_urls = [SITE, netweir.UrlFeed(SITE + "/urls.txt")]
            def parse(self, page):
                return {"url": page.url}
    """)
    assert "the list of URLs has status 404" in ran.stderr and "1 error" in ran.stderr
