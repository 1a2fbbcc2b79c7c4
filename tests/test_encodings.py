"""A page's text is what a browser would show."""

import pytest
from support.fetching import page_of
from support.site import Reply

JAPANESE = "<p>東京の天気は晴れです。明日は雨が降るでしょう。</p>"


@pytest.mark.parametrize(
    ("content_type", "body", "text"),
    [
        ("text/html; charset=cp1251", "\ufeff<p>Привет".encode(), "<p>Привет"),
        ("text/html", "<p>wide".encode("utf-16"), "<p>wide"),
        ("text/html; charset=gb2312", "<p>朱镕基".encode("gbk"), "<p>朱镕基"),
        ("text/html; charset=ISO-8859-1", b"<p>1\x962", "<p>1–2"),
        ("text/html", b"<meta charset=koi8-r>\xc4\xc1", "<meta charset=koi8-r>да"),
        ("text/html", JAPANESE.encode("shift_jis"), JAPANESE),
        (None, "<p>café".encode(), "<p>café"),
        ("text/html; charset=utf-8", b"<p>caf\xe9!", "<p>caf\ufffd!"),
        ("application/json; charset=ISO-8859-1", '"café"'.encode(), '"café"'),
    ],
    ids=["mark", "utf-16", "gbk", "latin", "meta", "detected", "untyped", "invalid", "json"],
)
def test_the_text_is_decoded_as_in_a_browser(crawl, site, content_type, body, text):
    site["/"] = Reply(body, content_type=content_type)
    assert page_of(crawl, site.url)["text"] == text


def test_a_request_can_force_the_encoding(crawl, site):
    site["/"] = Reply(JAPANESE.encode("shift_jis"), content_type="text/html; charset=utf-8")
    assert page_of(crawl, {"url": site.url, "encoding": "shift_jis"})["text"] == JAPANESE


def test_a_callback_can_read_its_page_again_in_another_encoding(crawl, site):
    site["/"] = Reply("<p>東京</p>".encode("shift_jis"), content_type="text/html; charset=latin1")
    ran = crawl("""
        class Again(netweir.Spider):
            name = "again"
            start_urls = [SITE]

            def parse(self, page):
                for each in page, page.replace(encoding="shift_jis"):
                    yield {"text": each.css("p::text").get()}
    """)
    assert ran.items == [{"text": "“Œ‹ž"}, {"text": "東京"}]


@pytest.mark.parametrize(
    ("content_type", "body", "found"),
    [
        ("text/plain", b"<html><b>html</b>", "html"),
        ("text/html", b'{"snippet": "<b>json</b>"}', None),
        ("text/xml", b"<?xml version='1.0' encoding='koi8-r'?><link><b>\xc4\xc1</b></link>", "да"),
        (None, b"<?xml version='1.0'?><b><![CDATA[<xml>]]></b>", "<xml>"),
        ("image/png", b"\x89PNG\r\n\x1a\n\0<b>png</b>", None),
    ],
)
def test_selectors_read_a_page_as_what_it_is(crawl, site, content_type, body, found):
    site["/"] = Reply(body, content_type=content_type)
    ran = crawl("""
        class Kinds(netweir.Spider):
            name = "kinds"
            start_urls = [SITE]

            def parse(self, page):
                yield {"found": page.css("b::text").get()}
    """)
    assert ran.items == [{"found": found}]
