"""What saves a crawl work, or spreads it over two threads, changes nothing in its results."""

import random
from urllib.parse import urldefrag, urljoin

import pytest
from support.site import links

CALLBACK = """
class Menus(netweir.Spider):
    start_urls = [SITE + "/a/0"]
    allowed_domains = [SITE]
    def parse(self, page):
        yield from page.follow_all(css="a")
"""
RULES = """
class Menus(netweir.Spider):
    start_urls = [SITE + "/a/0"]
    allowed_domains = [SITE]
    rules = [netweir.Follow(allow="/a/"), netweir.Follow(deny="/a/")]
"""


@pytest.mark.parametrize("source", [CALLBACK, RULES], ids=["callback", "rules"])
def test_links_that_pages_share_lead_where_they_would_on_one_page(site, other_site, crawl, source):
    def hrefs(path):
        pick = random.Random(path)
        starts = ["", "./", "/a/", "../b/", "/c/", f"{site.url}/b/"]
        ends = ["", "", "#top", "?q"]
        return [
            *(f"{pick.choice(starts)}{pick.randrange(6)}{pick.choice(ends)}" for _ in range(12)),
            "?q",
        ]

    site["*"] = lambda visit: links(*hrefs(visit.path), other_site.url)
    ran = crawl(source, concurrency=2)
    paths = ["/a/0"]
    for path in paths:
        found = (urldefrag(urljoin(site.url + path, href)).url for href in hrefs(path))
        paths.extend({url.removeprefix(site.url) for url in found} - {*paths})
    assert sorted(site.paths) == sorted(paths)
    # The second rule meets again what the first has taken.
    again = sum("/a/" in urljoin(path, href) for path in paths for href in hrefs(path))
    duplicates = 13 * len(paths) - (len(paths) - 1) + (again if source == RULES else 0)
    assert (
        f"skipped: {duplicates} already seen, {len(paths)} outside allowed_domains\n" in ran.stderr
    )


def test_a_link_that_was_too_deep_is_followed_from_a_shallower_page(site, crawl):
    site["/a/0"] = links("/a/1", "/late")
    site["/a/1"] = links("/a/2")
    site["/a/2"] = site["/late"] = links("/wanted")
    site["/wanted"] = ""
    source = CALLBACK.replace(
        'yield from page.follow_all(css="a")',
        'yield from (page.follow(a, priority=-("late" in a.get())) for a in page.css("a"))',
    )
    ran = crawl(source, concurrency=1, max_depth=2)
    assert site.paths == ["/a/0", "/a/1", "/a/2", "/late", "/wanted"]
    assert "skipped: 1 past max_depth\n" in ran.stderr


def test_a_crawl_that_is_never_idle_gives_each_pages_items_once_and_together(site, crawl):
    site["*"] = "<p>text" * 4_000
    source = """
        import threading
        class Busy(netweir.Spider):
            start_urls = [f"{SITE}/{number}" for number in range(150)]
            def parse(self, page):
                assert threading.current_thread() is threading.main_thread()
                for part in range(3):
                    yield {"url": page.url, "part": part, "count": len(page.css("p"))}
    """
    items = crawl(source, per_domain=32).items
    urls = [item["url"] for item in items[::3]]
    assert sorted(urls) == sorted(f"{site.url}/{number}" for number in range(150))
    assert items == [{"url": url, "part": at, "count": 4_000} for url in urls for at in range(3)]


@pytest.mark.parametrize(
    "definition",
    [
        "def __init__(self): self.settings = next(ALL)",
        "settings = property(lambda self: vars(self).setdefault('own', next(ALL)))",
    ],
    ids=["constructor", "property"],
)
def test_what_a_spider_works_out_is_worked_out_for_each_call(site, serve, definition):
    site["/"] = "page"
    source = f"""
        ALL = (netweir.Settings(user_agent=f"agent {{at}}", obey_robots=False) for at in range(99))
        class Varied(netweir.Spider):
            allowed_domains = [SITE]
            {definition}
            def parse(self, page): pass
    """
    daemon = serve(varied=source)
    for _ in range(3):
        daemon.parse("Varied", site.url).ok()
    assert len({visit.headers["User-Agent"] for visit in site.visits}) == 3
