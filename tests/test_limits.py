"""The limits on what a site may send, each in a crawl whose memory and time are capped."""

import itertools
import os
import zlib

import pytest
from support.fetching import dripping, raw
from support.site import Reply

MIB = 1 << 20
MEMORY = 512 * MIB
CPU_SECONDS = 30
DEPTH = 2048
SPIDER = """
class Limits(netweir.Spider):
    name = "limits"

    def start(self):
        for path in ("/before", "/it", "/after"):
            yield netweir.Request(SITE + path, errback=self.failed)

    def parse(self, page):
        yield dict(url=page.url, found=page.xpath("//h1/@title | //h1/text()").getall())

    def failed(self, request, error):
        yield dict(url=request.url, kind=error.kind, message=str(error))
"""


@pytest.fixture
def capped(project, site):
    """Crawls a page between two plain ones, which must be kept. Gives its item and the log."""

    def capped(page):
        site["*"], site["/it"] = "<h1>plain</h1>", page
        file = project.write("spider.py", SPIDER)
        # The shell sets the caps, since Python code is not safe after a fork among threads.
        caps = f'ulimit -d {MEMORY >> 10} && ulimit -t {CPU_SECONDS} && exec "$@"'
        ran = project.run("crawl", file, "-s", "throttle=False", under=("sh", "-c", caps, "sh"))
        assert ran.status == 0, ran.stderr
        items = {item.pop("url").removeprefix(site.url): item for item in ran.items}
        assert items["/before"] == items["/after"] == {"found": ["plain"]}
        assert len(site.visits_to("/it")) == 1
        return items.get("/it"), ran.stderr

    return capped


def xml(text):
    return Reply(text, content_type="application/xml")


def test_a_response_of_64_mib_is_read(capped):
    item, _ = capped(b"<h1>last</h1>".rjust(64 * MIB, b"x"))
    assert item == {"found": ["last"]}


@pytest.mark.parametrize("length", [64 * MIB + 1, 99_999_999_999])
def test_a_stated_length_past_the_limit_is_refused_before_the_body(capped, length):
    item, _ = capped(raw(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length))
    assert item["kind"] == "too_large" and str(length) in item["message"]


@pytest.mark.parametrize(
    ("head", "piece"),
    [(b"Transfer-Encoding: chunked\r\n", b"%x\r\n%b\r\n" % (MIB, bytes(MIB))), (b"", bytes(MIB))],
    ids=["chunked", "until closed"],
)
def test_an_endless_body_stops_at_the_limit(capped, head, piece):
    item, _ = capped(dripping(itertools.repeat(piece), 0, head))
    assert item["kind"] == "too_large" and "max_response_size" in item["message"]


def test_a_gzip_bomb_larger_than_memory_stops_at_the_limit(capped):
    stream = zlib.compressobj(wbits=31)
    first, more = (stream.compress(bytes(MIB)) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    item, _ = capped(Reply(first + more * 4096, headers={"Content-Encoding": "gzip"}))
    assert item["kind"] == "too_large" and "decompresses" in item["message"]


def nested(kind, depth):
    """A page whose heading is `depth` levels down."""
    if kind == "xml":
        return xml("<div>" * (depth - 1) + "<h1>deep</h1>" + "</div>" * (depth - 1))
    return "<html><body>" + "<div>" * (depth - 3) + "<h1>deep</h1>"


@pytest.mark.parametrize("kind", ["html", "xml"])
def test_nesting_up_to_the_limit_is_read(capped, kind):
    item, _ = capped(nested(kind, DEPTH))
    assert item == {"found": ["deep"]}


@pytest.mark.parametrize("depth", [DEPTH + 1, 1_000_000])
@pytest.mark.parametrize("kind", ["html", "xml"])
def test_nesting_past_the_limit_is_an_error(capped, kind, depth):
    item, log = capped(nested(kind, depth))
    assert item is None and "more than 2048 levels deep" in log


def test_xml_loads_no_outside_entity(capped, other_site, tmp_path):
    # Nobody writes to this pipe, so whoever opened it to read would never finish.
    pipe, secret = tmp_path / "pipe", tmp_path / "secret"
    os.mkfifo(pipe)
    secret.write_text("secret")
    other_site["*"] = "secret"
    page = f"""<!DOCTYPE r SYSTEM "{other_site.url}/dtd" [
        <!ENTITY file SYSTEM "{secret.as_uri()}"> <!ENTITY pipe SYSTEM "{pipe.as_uri()}">
        <!ENTITY web SYSTEM "{other_site.url}/text">
        <!ENTITY % more SYSTEM "{other_site.url}/more"> %more;
    ]><r><h1>&file;&pipe;&web;</h1></r>"""
    item, _ = capped(xml(page))
    assert item == {"found": ["&file;&pipe;&web;"]}
    assert other_site.visits == []


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("entities", "text"),
    [(f'<!ENTITY e0 "ha">{LAUGHS}', "&e12;"), (f'<!ENTITY e "{"x" * MIB}">', "&e;" * 10_000)],
    ids=["nested", "repeated"],
)
def test_an_entity_bomb_stays_as_written(capped, entities, text):
    item, _ = capped(xml(f'<!DOCTYPE r [{entities}]><r><h1 title="{text}">{text}</h1></r>'))
    assert item == {"found": [text, text]}
