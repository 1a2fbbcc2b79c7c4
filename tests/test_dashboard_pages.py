"""Trying a page in the dashboard, and the frame that shows it."""

import base64
import json
import re
import subprocess

from playwright.sync_api import expect
from support.dashboard import press
from support.site import Reply, redirect

PIXEL = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")

SHELF = """<!doctype html><link rel=stylesheet href=/style.css>
<h1>It's &lt;b&gt;</h1><img src=/cover.gif>
<table><tr><td class=title>Emma<td><a href=/emma>More</a><tr><td class=title>Walden</table>"""

SPIDER = """
    class Shelf(netweir.Spider):
        name = "shelf"
        start_urls = [SITE + "/shelf"]
        note = ""

        def parse(self, page):
            for title in page.css("h1::text, .title::text").getall():
                yield {"title": title, "note": self.note, "isbn": 12345678901234567891}
            yield page.follow("/emma", callback=self.book)

        def book(self, page):
            raise KeyError("price")
"""


def try_page(visitor, daemon, url):
    tab = visitor.open(daemon, "/ui/try")
    tab.get_by_label("URL").fill(url)
    press(tab, "Try it")
    return tab, tab.frame_locator("iframe")


def test_a_page_gives_items_requests_errors_and_a_curl_line(serve, site, visitor):
    site["/shelf"] = SHELF
    tab = visitor.open(serve(shelf=SPIDER), "/ui/try")
    tab.get_by_label("URL").fill(f" {site.url}/shelf ")
    tab.get_by_text("More options").click()
    tab.locator("[name=args]").fill("note=it's $HOME `x`")
    press(tab, "Try it")
    first = ["It's <b>", "it's $HOME `x`", "12345678901234567891"]
    expect(tab.locator("#items tbody tr").first.locator("td")).to_have_text(first)
    reply = json.loads(subprocess.check_output(tab.locator("#curl").inner_text(), shell=True))
    assert [str(value) for value in reply["items"][0].values()] == first

    visitor.allow("status of 500")
    press(tab, f"{site.url}/emma")
    expect(tab.locator("#errors")).to_contain_text(re.compile("KeyError.*in book", re.S))
    expect(tab.frame_locator("iframe").locator("h1")).to_have_text("/emma")
    tab.reload()
    expect(tab.locator("[name=callback]")).to_have_value("book")


def test_a_query_marks_what_a_spider_would_get(serve, site, visitor):
    site["/shelf"] = SHELF
    site["/style.css"] = Reply(
        '@import "more.css"; p { background: url(/x) }', content_type="text/css"
    )
    site["/more.css"] = Reply("h1 { color: rgb(1, 2, 3) }", content_type="text/css")
    site["/cover.gif"] = Reply(PIXEL, content_type="image/gif")
    tab, frame = try_page(visitor, serve(shelf=SPIDER), f"{site.url}/shelf")
    expect(frame.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
    expect(frame.locator("img")).to_have_css("width", "1px")
    marked, query = frame.locator("[data-netweir-match]"), tab.get_by_label("Query")

    # A browser's own selectors know neither `::text` nor a row directly under its table.
    query.fill("table > tr .title::text")
    expect(marked).to_have_text(["Emma", "Walden"])
    expect(tab.locator("#found")).to_have_text("2 matches")
    query.fill("td[")
    expect(tab.locator("#found.bad")).to_contain_text("CSS selector")
    expect(marked).to_have_count(0)
    tab.get_by_label("Language").select_option("xpath")
    query.fill("//a/@href")
    expect(tab.locator("#matches li")).to_have_text(["/emma"])
    expect(marked).to_have_text(["More"])

    frame.get_by_text("Walden").click()
    expect(query).to_have_value('//td[has-class("title")]')
    expect(marked).to_have_count(2)
    frame.get_by_text("More").click()
    expect(query).to_have_value("//td/a")
    assert "/emma" not in site.paths


def test_a_page_runs_nothing_and_reaches_no_refused_address(serve, site, other_site, visitor):
    daemon = serve(shelf=SPIDER)
    away = other_site.url
    site["/bounce"] = redirect(f"{away}/bounced")
    site["/shelf"] = f"""<meta http-equiv=refresh content="30; {away}/meta"><base href="{site.url}">
        <link rel=stylesheet href={away}/css><link rel=prefetch href={away}/prefetch>
        <style>@import "{away}/import"; h1 {{ background: url({away}/url) }}
          h2 {{ background: \\75rl({away}/escaped) }}</style>
        <script>document.title = "ran"</script><script src={away}/script></script>
        <body onload="document.title = 'ran'" background={away}/background>
        <h1 onclick="document.title = 'ran'">Shelf</h1><h2>Sale</h2>
        <img src={away}/img srcset="{away}/srcset 1x"><img src=/bounce>
        <iframe src={away}/frame></iframe>
        <video poster={away}/poster></video><object data={away}/object></object>
        <svg><image href="{away}/svg"/></svg><a href={away}/link ping={away}/ping target=_top>Go</a>
        <form action={away}/form><input id=appendChild><button>Buy</button></form>
        <img name=createElement>"""
    visitor.allow("escaped.*Content Security Policy")
    tab, frame = try_page(visitor, daemon, f"{site.url}/shelf")
    for text, query in ("Shelf", "body > h1"), ("Go", "body > a"), ("Buy", "form > button"):
        frame.get_by_text(text).click()
        expect(tab.get_by_label("Query")).to_have_value(query)
    assert tab.frames[1].title() != "ran"
    assert "/bounce" in site.paths

    visitor.allow("status of 403")
    tab.get_by_label("URL").fill(f"{away}/typed")
    press(tab, "Try it")
    expect(tab.locator("#found.bad")).to_contain_text("--allow-address")
    expect(frame.locator("h1")).to_have_count(0)
    assert other_site.visits == []


def test_a_page_cannot_call_the_api_even_where_loopback_is_allowed(serve, site, visitor):
    daemon = serve("--allow-address", "127.0.0.1", shelf=SPIDER)
    call = f"/parse?spider=shelf&url={site.url}/called"
    api = f"http://127.0.0.1:{daemon.port}{call}"
    site["/bounce"] = redirect(api)
    site["/shelf"] = f"""<link rel=stylesheet href="{api}"><h1>Shelf</h1><img src="{api}">
        <img src=/bounce><style>h1 {{ background: \\75rl("{call}") }}</style>"""
    visitor.allow("Content Security Policy")
    _, frame = try_page(visitor, daemon, f"{site.url}/shelf")
    expect(frame.locator("h1")).to_be_visible()
    assert daemon.post("/ui/pages", {"url": f"{site.url}/bounce"}).ok()["status"] == 403
    assert "/called" not in site.paths


def test_xml_json_and_very_deep_pages_are_shown(serve, site, visitor):
    site["/feed"] = Reply("<rss><title>News</title></rss>", content_type="text/xml")
    site["/data"] = Reply('{"a": "<b>"}', content_type="application/json")
    site["/deep"] = "<div>" * 2000 + "<h1>Bottom</h1>"
    tab, frame = try_page(visitor, serve(shelf=SPIDER), f"{site.url}/feed")
    frame.get_by_text("News").click()
    expect(tab.locator("#matches li")).to_have_text(["<title>News</title>"])
    for path, query, text in ("data", "pre", '{"a": "<b>"}'), ("deep", "h1", "Bottom"):
        tab.get_by_label("URL").fill(f"{site.url}/{path}")
        press(tab, "Try it")
        expect(frame.locator(query)).to_have_text(text)
