"""Items with declared fields, pipelines, and `CloseSpider`."""

import copy
import pickle

import netweir
import pytest
from support.site import links


def spider(parts, attributes, prefix=""):
    return f"""
    import asyncio
    {parts}
    class Numbers(netweir.Spider):
        start_urls = [SITE]
        {attributes}
        {prefix}def parse(self, page):
            for number in range(4):
                yield {{"n": number}}
        def closed(self, reason):
            print("closed", reason)
    """


@pytest.fixture(autouse=True)
def home(site):
    site["/"] = "<h1>Dune</h1>"


@pytest.mark.parametrize("callback", ["", "async "])
@pytest.mark.parametrize("stage", ["", "async "])
def test_classes_instances_and_functions_run_in_order(crawl, callback, stage):
    parts = f"""
    class Tags:
        {stage}def open_spider(self, spider):
            {"await asyncio.sleep(0.05)" if stage else "pass"}
            self.tag = spider.name
        {stage}def process_item(self, item, spider):
            return item | {{"by": [*item.get("by", []), self.tag]}}
        {stage}def close_spider(self):
            print("close", self.tag)
    {stage}def odd(item):
        if item["n"] == 0:
            raise netweir.DropItem("zero")
        return item if item["n"] % 2 else None
    """
    ran = crawl(spider(parts, "pipelines = [Tags, odd, Tags()]", callback))
    assert ran.items == [{"n": n, "by": ["Numbers", "Numbers"]} for n in (1, 3)]
    printed = [line for line in ran.stderr.splitlines() if line.startswith("close")]
    assert printed == ["close Numbers", "close Numbers", "closed finished"]
    assert "item dropped: zero" in ran.stderr
    assert "item dropped: odd returned None" in ran.stderr
    assert "0 errors" in ran.stderr


def test_a_raising_pipeline_costs_that_item_alone(crawl):
    ran = crawl(spider("", "pipelines = {(lambda item: {'n': 6 // item['n']}): 300}"))
    assert ran.values("n") == [2, 3, 6]
    assert "ERROR ZeroDivisionError" in ran.stderr


def test_items_of_rules_start_and_errbacks_pass_through_pipelines(site, crawl):
    site["/"] = links("/book")
    site["/book"] = "<h1>Dune</h1>"
    site["/dead"] = lambda _: None
    ran = crawl(
        """
        class Book(netweir.Item):
            title = netweir.css("h1::text")

        class Books(netweir.Spider):
            rules = [netweir.Follow(extract=Book)]
            pipelines = [lambda item: {"title": f"{type(item).__name__} {item['title']}"}]
            def start(self):
                yield {"title": "start"}
                yield netweir.Request(SITE)
                yield netweir.Request(SITE + "/dead", errback=lambda *_: {"title": "errback"})
        """,
        retries=0,
    )
    assert ran.values("title") == ["Book Dune", "dict errback", "dict start"]


def test_a_pipeline_that_cannot_open_fails_the_crawl_before_any_request(site, crawl):
    parts = """
    class Good:
        def close_spider(self, spider): print("good closed")
    class Bad:
        def open_spider(self, spider): raise OSError("no database")
    """
    ran = crawl(spider(parts, "pipelines = [Good, Bad]"), status=1)
    assert "OSError: no database" in ran.stderr.splitlines()[-1]
    assert "good closed" in ran.stderr
    assert site.visits == []
    wrong = crawl(spider("", "pipelines = ['shop.pipelines.Save']"), status=1)
    assert "pipelines holds 'shop.pipelines.Save'; list classes" in wrong.stderr


@pytest.mark.parametrize("stage", ["", "async "])
def test_a_pipeline_sees_no_more_than_max_items(site, crawl, stage):
    site["*"] = "page"
    parts = f"""
    {stage}def store(item):
        print("stored")
        {"await asyncio.sleep(0.02)" if stage else "pass"}
        return item
    """
    many = "pipelines = [store]; start_urls = [f'{SITE}/{n}' for n in range(20)]"
    ran = crawl(spider(parts, many), max_items=10)
    assert len(ran.items) == ran.stderr.count("stored") == 10


@pytest.mark.parametrize("where", ["callback", "pipeline"])
def test_close_spider_ends_the_crawl_and_keeps_the_items_so_far(site, crawl, where):
    ran = crawl(f"""
        def check(item):
            if item["n"] == 2:
                raise netweir.CloseSpider("enough")
            return item

        class Numbers(netweir.Spider):
            start_urls = [SITE]
            pipelines = {"[check]" if where == "pipeline" else "[]"}
            def parse(self, page):
                for n in range(4):
                    yield {"check" if where == "callback" else ""}({{"n": n}})
                yield page.follow("/never")
            def closed(self, reason):
                print("closed", reason)
    """)
    assert (ran.values("n"), site.paths) == ([0, 1], ["/"])
    assert "closed enough" in ran.stderr


class Product(netweir.Item):
    name = netweir.Field()
    price = netweir.Field(serializer=str, unit="GBP")


def test_an_item_of_fields_refuses_unknown_keys():
    item = Product(name="Dune")
    for change in [
        lambda: Product(nmae="x"),
        lambda: item.__setitem__("nmae", "x"),
        lambda: item.update(nmae="x"),
        lambda: item.setdefault("nmae"),
        lambda: item.__ior__({"nmae": "x"}),
    ]:
        with pytest.raises(KeyError, match='did you mean "name"'):
            change()
    assert (dict(item), item.get("price")) == ({"name": "Dune"}, None)
    assert Product.fields["price"]["unit"] == "GBP"
    for twin in [item.copy(), copy.deepcopy(item), pickle.loads(pickle.dumps(item))]:
        assert (type(twin), twin) == (Product, item)


def test_a_serializer_is_applied_on_output(crawl):
    ran = crawl("""
        class Product(netweir.Item):
            name = netweir.css("h1::text")
            price = netweir.Field(serializer="£{:.2f}".format)

        class Books(netweir.Spider):
            start_urls = [SITE]
            def parse(self, page):
                item = Product.extract(page)
                item["price"] = 9.5
                yield item
    """)
    assert ran.items == [{"name": "Dune", "price": "£9.50"}]


def test_a_pipeline_that_gives_no_item_is_named(crawl):
    ran = crawl(spider("def twice(item): yield from (item, item)", "pipelines = [twice]"), status=1)
    assert "twice must return one item, not a generator" in ran.stderr
