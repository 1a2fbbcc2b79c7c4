"""Spiders that read the shop's pages one after another, so that a job can be caught midway."""

from support.project import wait_until

PAGES = 60

#: It goes on for as long as the pages have links.
ENDLESS = """
    class Chain(netweir.Spider):
        name, start_urls = "chain", [SITE + "/page/1"]
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def parse(self, page):
            yield {"path": page.css("h1::text").get()}
            yield from page.follow_all(css="a")
"""


def chain(item='{"n": n}'):
    """Its source. `item` is the expression that it yields for page `n`."""
    return f"""
    class Chain(netweir.Spider):
        name = "chain"
        start_urls = [SITE + "/page/0"]
        settings = netweir.Settings(throttle=False, obey_robots=False, min_delay=0.02)

        def parse(self, page):
            n = int(page.url.rpartition("/")[2])
            yield {item}
            if n + 1 < {PAGES}:
                yield page.follow(str(n + 1))
"""


def under_way(daemon, spider="chain", **fields):
    """The id of a new job, once it has stored an item."""
    job_id = daemon.submit(spider, **fields)
    wait_until(lambda: daemon.items(job_id))
    return job_id
