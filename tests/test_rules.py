"""`Follow` and `Item`."""

import re

import netweir
import pytest
from support.site import Reply, links

BOOK = """
    <h1>Dune</h1><p class=price>£9.50</p><p class=stock>\n <i></i> 007 left </p>
    <table><tr><th>UPC<td>a1</table><a class=tag>sf</a><a class=tag> desert </a>
"""
FIELDS = """
    class Book(netweir.Item):
        title = netweir.css("h1::text", required=True)
        price = netweir.css(".price::text", re=r"[\\d.]+", into=float)
        left = netweir.css(".stock::text", re=r"(\\d+) left", into=int)
        stock = netweir.css(".stock::text", strip=True)
        upc = netweir.xpath("//th[.='UPC']/following-sibling::td/text()")
        items = netweir.css(".tag::text", all=True, strip=True)
        editions = netweir.css(".edition::text", all=True)
        rating = netweir.css(".rating::text", default=0)
        author = netweir.css(".author::text")
"""
DUNE = {
    "title": "Dune",
    "price": 9.5,
    "left": 7,
    "stock": "007 left",
    "upc": "a1",
    "items": ["sf", "desert"],
    "editions": [],
    "rating": 0,
    "author": None,
}


def spider(rules, more=""):
    return f"""{FIELDS}
    class Books(netweir.Spider):
        start_urls = [SITE + "/"]
        allowed_domains = [SITE]
        def book(self, page):
            yield {{"path": page.url.removeprefix(SITE)}}
        rules = [{rules}]
        {more}
    """


@pytest.fixture
def shop(site):
    site["/"] = "<h3><a href=/dune>Dune</a></h3><li class=next><a href=/page2>Next</a>"
    site["/page2"] = "<h3><a href=/dune2>Dune</a></h3>"
    site["/dune"] = site["/dune2"] = BOOK + "<h3><a href=/related>Related</a></h3>"
    site["/related"] = BOOK
    return site


def test_rules_and_an_item_run_no_python_per_page(shop, crawl):
    counts = """def start(self):
            import sys
            yield netweir.Request(SITE)
            self.calls = []
            sys.setprofile(lambda frame, event, _: event == "call" and self.calls.append(frame))
        def closed(self, reason):
            self.logger.info("Python calls: %s", [call.f_code.co_name for call in self.calls[:]])
    """
    ran = crawl(spider('netweir.Follow("li.next"), netweir.Follow("h3 a", extract=Book)', counts))
    assert ran.items == [DUNE, DUNE]
    assert list(ran.items[0]) == list(DUNE)
    assert "Python calls: ['closed'," in ran.stderr


@pytest.mark.parametrize(
    "extract", ["Book", "type('Hosted', (Book,), {'upc': netweir.css('td::text', into=str.strip)})"]
)
def test_the_engine_and_python_treat_missing_and_wrong_values_alike(site, crawl, extract):
    site["/"] = links("/dune", "/about", "/odd", "/gone")
    site["/dune"] = BOOK
    site["/about"] = "<p>About us"
    site["/odd"] = BOOK.replace("9.50", "9.5.0")
    ran = crawl(spider(f"netweir.Follow(extract={extract})"), concurrency=1)
    assert ran.items == [DUNE, DUNE | {"price": None}]
    assert re.search(r'field \w+\.price: "9.5.0" is not a number; .* \(at .*/odd\)', ran.stderr)
    assert re.search(r"required field \w+\.title is missing \(at .*/about", ran.stderr)
    assert "status 404: rules were not applied" in ran.stderr


def test_follow_goes_on_from_extracted_pages_only_when_asked(shop, crawl):
    crawl(spider('netweir.Follow("h3 a", extract=Book)'))
    assert shop.paths == ["/", "/dune"]
    crawl(spider('netweir.Follow("h3 a", extract=Book, follow=True)'))
    assert shop.paths[2:] == ["/", "/dune", "/related"]


@pytest.mark.parametrize("callback", ['"book"', "book", "lambda page: {'path': '/dune'}"])
def test_a_rule_may_have_a_callback_beside_its_item(shop, crawl, callback):
    ran = crawl(spider(f'netweir.Follow(xpath="//h3/a/@href", extract=Book, callback={callback})'))
    assert ran.items == [DUNE, {"path": "/dune"}]


def test_parse_sees_the_pages_that_no_rule_reads(shop, crawl):
    rules = 'netweir.Follow("li.next a"), netweir.Follow("h3 a", callback="book")'
    ran = crawl(spider(rules, "def parse(self, page): return {'path': 'parse'}"))
    assert ran.values("path") == ["/dune", "/dune2", "parse", "parse"]


@pytest.mark.parametrize(
    ("options", "followed"),
    [
        ("", ["/a/1", "/a/x", "/ad", "/b"]),
        (r"allow=r'/a/(?=\w)', deny=[r'x$']", ["/a/1"]),
        ("allow='(?i)\\\\.PDF$'", ["/file.pdf"]),
        ("respect_nofollow=True", ["/a/1", "/a/x", "/b"]),
        ("deny_domains='127.0.0.1'", []),
        ("allow_domains=['shop.example']", []),
    ],
)
def test_a_rule_filters_its_links(site, crawl, options, followed):
    site["/"] = links("/a/1", "/a/x#top", "/file.pdf", "http://[bad")
    site.pages["/"] += '<map><area href=/b></map><a href=/ad rel="NoFollow noopener">ad</a>'
    site["*"] = "page"
    crawl(spider(f"netweir.Follow({options})"))
    assert sorted(site.paths) == ["/", *followed]


def test_a_link_belongs_to_the_first_rule_that_takes_it(site, crawl):
    site["/"] = links("/dune", "/list", "/json")
    site["/dune"] = BOOK
    site["/list"] = "page"
    site["/json"] = Reply("{}", content_type="application/json")
    rules = "netweir.Follow(allow='dune|json', extract=Book), netweir.Follow(callback='book')"
    ran = crawl(spider(rules), concurrency=1)
    assert ran.items == [DUNE, {"path": "/list"}]
    assert "neither HTML nor XML" in ran.stderr


class Row(netweir.Item):
    name = netweir.css("b::text", required=True)
    size = netweir.xpath("./i/text()", re=re.compile("x(.+)", re.I), into=int)


def test_extract_works_on_a_page_or_inside_an_element():
    page = netweir.Page("http://a.test/", body=f"<li><b>A</b><li><b>B</b><i>X{2**70}</i><li>")
    first, second, third = map(Row.extract, page.css("li"))
    assert (first, third) == ({"name": "A", "size": None}, None)
    assert (type(second), second.name, second["size"]) == (Row, "B", 2**70)
    assert Row.extract(page)["name"] == "A"
    with pytest.raises(ValueError, match=r'field Row\.size: "L" is not a whole number'):
        Row.extract(netweir.parse("<li><b>A</b><i>xL</i>").css("li")[0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: netweir.css("h1:::text"), "h1:::text"),
        (lambda: netweir.xpath("//h1["), r"//h1\["),
        (lambda: netweir.css("h1", re="(open"), r"\(open"),
        (lambda: netweir.css("h1", into="float"), "into= takes a function"),
        (lambda: netweir.Follow("a[", extract=Row), r"a\["),
        (lambda: netweir.Follow(extract=dict), "extract= takes a netweir.Item"),
        (lambda: netweir.Follow("a", xpath="//a"), "not both"),
    ],
)
def test_a_wrong_field_or_rule_is_refused_where_it_is_written(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
