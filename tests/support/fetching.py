"""A spider that makes the requests it is given and reports what each came to."""

import socket
import time

SPIDER = """
class Fetch(netweir.Spider):
    name = "fetch"
    allowed_domains = {allowed!r}

    def start(self):
        for options in {requests!r}:
            yield netweir.Request(**options, errback=self.failed)

    def parse(self, page):
        yield dict(
            url=page.url, status=page.status, text=page.text, encoding=page.encoding,
            partial=page.partial,
        )
        for link in page.css("a::attr(href)").getall():
            yield page.follow(link, errback=self.failed, **{following!r})

    def failed(self, request, error):
        yield dict(url=request.url, kind=error.kind, message=str(error))
"""


def spider(*requests, allowed=(), following=None):
    """Each request is a URL, or a dict of `Request`'s keywords.

    Links are followed, with the keywords in `following`.
    """
    requests = [{"url": each} if isinstance(each, str) else each for each in requests]
    return SPIDER.format(requests=requests, allowed=list(allowed), following=following or {})


def page_of(crawl, request, **options):
    """The one page that the request gives. Keywords are those of `crawl`."""
    (item,) = crawl(spider(request), **options).items
    assert "text" in item, item
    return item


def failure_of(crawl, request, **options):
    """The kind and message of the request's failure, with no retries unless a keyword asks."""
    (item,) = crawl(spider(request), status=1, **{"retries": 0} | options).items
    return item["kind"], item["message"]


def raw(*pieces):
    """A page that writes these bytes and closes the connection."""
    return lambda visit: visit.handler.wfile.writelines(pieces)


def dripping(pieces, pause, head=b""):
    """A page that writes these pieces of its body, with a pause after each."""

    def page(visit):
        visit.handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + head + b"\r\n")
        for piece in pieces:
            visit.handler.wfile.write(piece)
            time.sleep(pause)

    return page


def refusing_socket():
    """Holds a loopback port on which connections are refused."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held
