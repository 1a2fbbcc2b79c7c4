"""Compressed, cut, slow and oversized bodies."""

import gzip
import time
import zlib

import brotli
import pytest
import zstandard
from support.fetching import dripping, failure_of, page_of, raw, spider
from support.site import Reply

TEXT = "".join(f"<p>Größe {n * n}</p>" for n in range(20_000))
CODINGS = [
    pytest.param("gzip", gzip.compress, id="gzip"),
    pytest.param("deflate", zlib.compress, id="zlib"),
    pytest.param("deflate", lambda data: zlib.compress(data)[2:-4], id="bare deflate"),
    pytest.param("br", lambda data: brotli.compress(data, quality=4), id="br"),
    pytest.param("zstd", zstandard.compress, id="zstd"),
    pytest.param("zstd, gzip", lambda data: gzip.compress(zstandard.compress(data)), id="stacked"),
]
CUT = raw(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n", b"x" * 400)


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_compressed_page_is_decoded(crawl, site, coding, compress):
    site["/"] = Reply(compress(TEXT.encode()), headers={"Content-Encoding": coding})
    assert page_of(crawl, site.url)["text"] == TEXT


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_bomb_costs_its_own_page_alone(crawl, site, coding, compress):
    site["/bomb"] = Reply(compress(bytes(8 << 20)), headers={"Content-Encoding": coding})
    site["*"] = "fine"
    urls = [f"{site.url}/{path}" for path in ("bomb", "a", "b")]
    items = {item["url"]: item for item in crawl(spider(*urls), max_response_size=1 << 20).items}
    assert [items[url].get("kind") for url in urls] == ["too_large", None, None]
    assert "max_response_size" in items[urls[0]]["message"]
    assert len(site.visits_to("/bomb")) == 1


def test_an_endless_compressed_body_stops_by_its_decoded_size(crawl, site):
    stream = zlib.compressobj()
    pieces = iter(lambda: stream.compress(bytes(1 << 20)) + stream.flush(zlib.Z_SYNC_FLUSH), None)
    site["/"] = dripping(pieces, 0.01, b"Content-Encoding: deflate\r\n")
    kind, message = failure_of(crawl, site.url, max_response_size=4 << 20)
    assert kind == "too_large" and "decompresses" in message


def test_a_body_that_is_not_in_its_coding_is_a_failure(crawl, site):
    site["/"] = Reply("<p>plain</p>", headers={"Content-Encoding": "gzip"})
    kind, message = failure_of(crawl, site.url)
    assert kind == "decoding" and "gzip" in message


def test_a_cut_body_is_retried(crawl, site):
    site["/"] = [CUT, "whole"]
    page = page_of(crawl, site.url)
    assert (page["text"], page["partial"]) == ("whole", False)


def test_a_cut_body_says_how_much_came(crawl, site):
    site["/"] = CUT
    kind, message = failure_of(crawl, site.url)
    assert kind == "incomplete" and "400 of 1000 bytes" in message


def test_allow_partial_delivers_a_cut_body_and_flags_it(crawl, site):
    site["/"] = CUT
    page = page_of(crawl, site.url, allow_partial=True)
    assert (page["text"], page["partial"]) == ("x" * 400, True)


def test_timeout_covers_a_slow_steady_body(crawl, site):
    site["/"] = dripping([b"x"] * 1000, 0.02)
    failure = failure_of(crawl, {"url": site.url, "timeout": 1}, read_timeout=0.9)
    assert failure == ("timeout", "the download took longer than timeout (1 s)")


def test_read_timeout_lets_a_slow_steady_body_finish(crawl, site):
    site["/"] = dripping([b"x"] * 30, 0.05)
    assert page_of(crawl, site.url, read_timeout=1)["text"] == "x" * 30


@pytest.mark.parametrize("page", [dripping([b"x"], 10), lambda visit: time.sleep(10)])
def test_read_timeout_covers_silence(crawl, site, page):
    site["/"] = page
    failure = failure_of(crawl, site.url, read_timeout=0.3, obey_robots=False)
    assert failure == ("timeout", "the server sent nothing for read_timeout (0.3 s)")
