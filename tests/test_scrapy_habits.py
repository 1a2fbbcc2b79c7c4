"""Code and command lines as people who know Scrapy write them."""

import netweir
import pytest

SPIDER = """
    class Books(netweir.Spider):
        start_urls = [SITE]

        def __init__(self, name=None, category=None):
            super().__init__(name)

        def parse(self, response):
            "@url {site}"
            self.log("in passing")
            self.logger.error("aloud")
            yield {{"name": self.name}}
"""


@pytest.fixture
def books(project, site):
    site["/"] = "<h1>Dune</h1>"
    project.write("books.py", SPIDER.format(site=site.url))
    return lambda command, *args: project.run(*command.format(site.url).split(), *args)


@pytest.mark.parametrize(
    "command",
    [
        "crawl Books",
        "check",
        "parse {} --spider Books",
        "fetch {} --spider Books",
        "shell {} --spider Books -c 1",
        "shell --spider Books -c 1",
    ],
)
def test_an_argument_that_the_constructor_refuses_is_a_wrong_command(books, command):
    ran = books(command, "-a", "genre=sf")
    assert (ran.status, ran.stdout) == (2, "")
    (line,) = ran.stderr.splitlines()
    assert line.startswith("netweir: spider Books: ") and line.endswith("argument 'genre'")


@pytest.mark.parametrize("command", ["crawl Books", "check", "parse {} --spider Books"])
def test_the_log_has_scrapys_options(books, command):
    assert "in passing" in books(command, "-L", "DEBUG").stderr
    quiet = books(command, "--nolog")
    assert quiet.status == 0 and "aloud" not in quiet.stderr
    assert books(command, "-L", "LOUD").status == 2


def test_a_constructor_may_pass_on_a_name(books):
    assert books("crawl Books").items == [{"name": "Books"}]
    assert netweir.Spider("other").name == "other"


@pytest.mark.parametrize("listed", ["pipelines", "middlewares", "spider_middlewares", None])
def test_from_crawler_is_refused_rather_than_passed_over(crawl, site, listed):
    source = f"""
    class Part:
        from_crawler = classmethod(lambda cls, crawler: cls())
        process_item = process_request = process_spider_input = print

    class Books(netweir.Spider):
        start_urls = [SITE]
        {f"{listed} = [Part]" if listed else "from_crawler = Part.from_crawler"}
    """
    assert "from_crawler is Scrapy's and is never called" in crawl(source, status=1).stderr
    assert not site.visits


def test_a_selector_is_made_from_text_or_a_page():
    page = netweir.Page("http://shop.test/", body="<h1>Dune</h1>")
    for selector in (netweir.Selector(text=page.text), netweir.Selector(page)):
        assert selector.css("h1::text").get() == "Dune"
    assert netweir.Selector("<link>a</link>", type="xml").xpath("/link/text()").get() == "a"


def test_a_copy_of_a_request_or_page_is_its_own():
    request = netweir.Request("http://shop.test/", meta={"tries": 1})
    again = request.copy()
    again.meta["tries"], again.dont_filter = 2, True
    assert (request.meta, request.dont_filter, again.url) == ({"tries": 1}, False, request.url)
    assert netweir.Page(request.url, body="Dune").copy().text == "Dune"


def test_a_missing_class_names_what_takes_its_place():
    with pytest.raises(AttributeError, match=r"rules = \[netweir.Follow"):
        netweir.CrawlSpider  # noqa: B018
