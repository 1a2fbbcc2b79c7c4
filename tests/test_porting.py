"""What a port from Scrapy needs, and what its first slips are told."""

import subprocess
import sys

import netweir
import pytest
from support.site import Reply, links

PACKAGES = {"VIRTUAL_ENV": sys.prefix}

PRODUCTS = """
    class Products(netweir.Spider):
        start_urls = [SITE]
        settings = netweir.Settings(retries=0, throttle=False)
        skip_error_pages = True
        {more}

        def parse(self, page):
            yield from page.follow_all(css="a", callback=self.product{errback})

        def product(self, page):
            yield {{"got": page.text}}

        def failed(self, request, error):
            yield {{"got": f"errback {{error.status}}: {{error}}"}}
"""


@pytest.fixture
def products(site):
    site["/"] = links("dune", "gone", "broken")
    site["/dune"], site["/gone"], site["/broken"] = "Dune", Reply("Gone", 404), Reply("Oops", 500)
    return lambda more="", errback="": PRODUCTS.format(more=more, errback=errback)


def test_error_pages_can_be_kept_from_callbacks(crawl, products):
    ran = crawl(products())
    assert ran.values("got") == ["Dune"]
    assert "status 404: skipped" in ran.stderr and "1 items, 1 errors" in ran.stderr
    assert crawl(products("handle_httpstatus_list = [404]")).values("got") == ["Dune", "Gone"]
    for_all = ", meta={'handle_httpstatus_all': True}"
    assert crawl(products(errback=for_all)).values("got") == ["Dune", "Gone", "Oops"]


def test_a_skipped_page_reaches_the_errback(crawl, products):
    ran = crawl(products(errback=", errback=self.failed"))
    dune, gone, broken = ran.values("got")
    assert dune == "Dune" and gone.startswith("errback 404") and "status 500" in broken


def test_a_caller_can_tell_a_missing_product_from_a_broken_site(serve, site, products):
    daemon = serve(products=products())

    def look_up(path):
        return daemon.parse("Products", site.url + path, callback="product")

    assert look_up("/dune").ok()["items"] == [{"got": "Dune"}]
    missing = look_up("/gone").ok()
    assert (missing["items"], missing["stats"]["statuses"]) == ([], {"404": 1})
    assert "status 500" in look_up("/broken").problem(502)


@pytest.mark.parametrize(
    ("module", "given"),
    [("netweir.loader", "response=page"), ("itemloaders", "selector=page.selector")],
)
def test_a_loader_applies_the_processors_of_fields(crawl, site, module, given):
    site["/"] = "<h1> Dune </h1><p><b>1.299,50 €</b><i>a</i><i>b</i></p>"
    source = f"""
    from itemloaders.processors import Join, MapCompose, TakeFirst
    from {module} import ItemLoader

    class Book(netweir.Item):
        title = netweir.Field()
        price = netweir.Field(input_processor=MapCompose(netweir.number))
        tags = netweir.Field(output_processor=Join())

    class BookLoader(ItemLoader):
        default_item_class = Book
        default_output_processor = TakeFirst()
        title_in = MapCompose(str.strip)

    class Books(netweir.Spider):
        start_urls = [SITE]
        def parse(self, page):
            loader = BookLoader({given})
            loader.add_xpath("title", "//h1/text()")
            loader.add_css("price", "b::text")
            loader.nested_css("p").add_css("tags", "i::text")
            yield loader.load_item()
    """
    assert crawl(source, env=PACKAGES).items == [{"title": "Dune", "price": 1299.5, "tags": "a b"}]


def test_exceptions_are_where_scrapy_has_them():
    from netweir.exceptions import DropItem

    assert DropItem is netweir.DropItem


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("from netweir import FormRequest", "page.form().request"),
        ("from netweir.http import Request", "use netweir.Request"),
        ("from netweir.spiders import CrawlSpider", "netweir.Follow"),
        ("from netweir.linkextractors import LinkExtractor", "netweir.Follow"),
        ("netweir.signals", "open_spider"),
        ("netweir.Spider().crawler", "its own stats"),
        ("netweir.Settings().getint('LIMIT')", "values of your own"),
        ("netweir.Request(SITE, formdata={})", 'did you mean "data"'),
        ("import os; os.environ['NO_SUCH_PASSWORD']", "set that environment variable"),
    ],
)
def test_a_first_slip_is_told_what_to_do(project, line, told):
    project.write("slip.py", line)
    assert told in project.run("list").stderr


def test_other_errors_get_no_advice(project):
    project.write("slip.py", "{}['price']")
    assert project.run("list").stderr.endswith("KeyError: 'price'\n")


def test_each_of_custom_settings_is_told_its_place(crawl):
    source = """
    class Books(netweir.Spider):
        custom_settings = {"RETRY_TIMES": 1, "FEEDS": {}, "ITEM_PIPELINES": {}, "KEY": "hunter2"}
    """
    told = crawl(source, status=1).stderr
    assert "RETRY_TIMES is retries, FEEDS is feeds, ITEM_PIPELINES is the spider's pipel" in told
    assert "KEY has no counterpart" in told and "hunter2" not in told


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("serve --token x", "NETWEIR_TOKEN"),
        ("serve --host 127.0.0.1", "--bind"),
        ("crawl books --logfile x", "2>FILE"),
    ],
)
def test_a_guessed_flag_is_told_the_real_way(project, words, told):
    ran = project.run(*words.split())
    assert ran.status == 2 and told in ran.stderr


def test_a_wrong_query_is_explained(serve, site, products):
    daemon = serve(products=products())
    assert "%26" in daemon.get(f"/parse?url={site.url}/?q=a&page=2").problem(400)
    assert "%26" not in daemon.get(f"/parse?url={site.url}/&page=2").problem(400)
    assert "this route takes none" in daemon.post("/schedules/nightly/pause?wait=2").problem(400)


def test_git_passes_over_the_data_folder(serve, products):
    daemon = serve(products=products())
    subprocess.run(["git", "init", "-q", daemon.folder], check=True)
    listed = subprocess.check_output(["git", "status", "--short"], cwd=daemon.folder, text=True)
    assert "output" in listed and "data" not in listed
