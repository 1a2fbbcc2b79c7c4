"""Imported samples give the right items on pages other than their own."""

import html
import json
import shutil

import pytest
from support.build import ROOT
from support.portia import Importer, container, field, sample

SHARED = ROOT.parent / "shared/data/portia"
IDS = ("4583-41b4-9edb", "3617-44af-a2f0")


@pytest.fixture
def portia(project, tmp_path):
    return Importer(project, tmp_path / "portia")


@pytest.fixture
def gives(portia, site):
    """Imports the samples, and gives the items of `page` and what the import printed."""

    def gives(page, *samples, spider=(), **files):
        site["/next"] = page
        spider = {"start_urls": [f"{site.url}/next"], "links_to_follow": "none"} | dict(spider)
        told = portia(spider, *samples, **files)
        found = portia.crawl().items
        assert site.paths == ["/next"] and all(it.pop("url") for it in found)
        return [{k: v for k, v in it.items() if (k, v) != ("_type", "book")} for it in found], told

    return gives


def book(title="Dune", price="$9.50", stock="12 left", tags=("sf", "old"), by="Frank"):
    tags = "".join(f"<li><a href='/{tag}'>{tag}</a></li>" for tag in tags)
    return f"""<html><head><meta name=made content='3 March 2025'></head><body>
    <div class=book><h1>{title}</h1><img class=cover src='/{title}.jpg'><p class=price>{price}</p>
    <table><tr><th>Stock</th><td>{stock}</td></tr></table><ul class=tags>{tags}</ul>
    <div class=author><span class=name>By {by}.</span></div></div></body></html>"""


EMMA = book("Emma", "$7.00", "3 left", ("love", "class", "wit"), "Jane")


def schema(**fields):
    return {"book": {"name": "book", "fields": fields}}


@pytest.mark.skipif(not SHARED.is_dir(), reason="shared/data/portia is not there")
def test_portias_own_sample_project(portia, project, site, tmp_path):
    copy = shutil.copytree(SHARED / "SampleProject", tmp_path / "real")
    for file in copy.rglob("*.json"):
        file.write_text(file.read_text().replace("http://books.toscrape.com", site.url))
    stored = copy / "spiders/books.toscrape.com"
    listing, detail = (json.loads((stored / f"{it}.json").read_text()) for it in IDS)
    site["/"], site["/book"] = ((stored / it / "original_body.html").read_text() for it in IDS)
    ran = project.run("import-portia", copy)
    assert "20 items from" in ran.stdout and "1 item from" in ran.stdout
    assert "Not carried" not in ran.stdout

    found = portia.crawl(name="books.toscrape.com").items
    assert len(found) == 20 and site.paths == ["/", "/catalogue/page-2.html"]
    for ours, theirs in zip(found, listing["_results"], strict=True):
        assert all([ours[it]] == theirs[it] for it in ("title", "price", "image", "counts"))
        assert (ours["_type"], ours["posted"]) == ("book", "2016-06-24 09:29:00")
        assert len(ours["breadcrumbs"]) == 2 and "Page 1 of 50" in ours["pager"]

    # Its "recently viewed" books look like the listing's.
    [ours] = portia.crawl("-a", f"start_urls={site.url}/book", name="books.toscrape.com").items
    [theirs] = detail["results"]
    assert [ours["description"]] == theirs["description"]
    assert (ours["breadcrumbs"], ours["_type"]) == (theirs["breadcrumbs"], theirs["_type"])
    assert all([str(value)] == theirs["info"][name] for name, value in ours["info"].items())
    assert len(ours["info"]) == 5


def test_modes_types_extractors_and_nesting(gives, site):
    given = sample(
        site.url,
        book(),
        container(".book"),
        field("f1", "main > .gone > .book > h1"),
        field("cover", ".cover", "src"),
        field("price", "p.price", selection_mode="css"),
        field("stock", "", selection_mode="xpath", xpath="//table/tr/td", extractors=["n", "t"]),
        field("left", "table > tr > td,table > tbody > tr > td"),
        field("tags", ".tags > li > a", repeated=True),
        field("links", ".tags a", "href", selection_mode="css"),
        field("made", "meta", selection_mode="css", **{"text-content": "#portia-content"}),
        container(".author", "by", "item", field="f2"),
        field("name", ".name", within="by", pre_text="By", post_text="."),
        extractors={"left": ["n"], "made": ["d"]},
        selectors={"heading": {"type": "xpath", "selector": "//h1/text()"}},
    )
    fields = {"f1": {"name": "title"}, "f2": {"name": "author"}, "price": {"type": "price"}}
    extractors = {"n": {"regular_expression": r"(\d+)"}, "t": {"type_extractor": "number"}}
    extractors["d"] = {"type_extractor": "date"}
    schemas = schema(**fields, cover={"type": "image"})
    found, told = gives(EMMA, given, items=schemas, extractors=extractors)
    assert "Not carried" not in told
    assert found == [
        {
            "title": "Emma",
            "cover": f"{site.url}/Emma.jpg",
            "price": "7.00",
            "stock": 3,
            "left": "3",
            "tags": ["love", "class", "wit"],
            "links": ["/love", "/class", "/wit"],
            "made": "2025-03-03 00:00:00",
            "author": {"name": "Jane"},
            "heading": "Emma",
        }
    ]


def shelf(name, *books):
    rows = "".join(f"<dt>{title}</dt><dd class=price>{price}</dd>" for title, price in books)
    return f"<h1>{name}</h1><p class=price>$0 postage</p><div id=all><dl>{rows}</dl></div>"


SHELF = shelf("Old", ("Dune", "$9"), ("Edda", "$4"), ("Ubik", "$5"))
NEXT = shelf("New", ("Emma", "$7"), ("Kim", "$2"))
RECORDS = [{"title": "Emma", "price": "$7"}, {"title": "Kim", "price": "$2"}]


def rows(within=None, schema="book", **more):
    return [
        container("dl", "r#parent", within, schema, **more),
        container("dl > dt", "r", "r#parent", schema, repeated=True, siblings=1),
        field("title", "dl > dt", within="r"),
        field("price", ".price", within="r"),
    ]


def test_records_span_siblings_and_share_what_stands_outside(gives, site):
    outside = field("shelf", "h1", within="r", selection_mode="css")
    found, told = gives(NEXT, sample(site.url, SHELF, *rows(), outside))
    assert found == [it | {"shelf": "New"} for it in RECORDS]
    assert "3 items" in told and "Not carried" not in told


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"field": "books"}, [{"shelf": "New", "books": RECORDS}]),
        ({}, [{"shelf": "New"} | it for it in RECORDS]),
        ({"schema": "row"}, [{"shelf": "New"}, *(it | {"_type": "row"} for it in RECORDS)]),
    ],
)
def test_records_inside_an_item(gives, site, more, expected):
    given = sample(site.url, SHELF, container("body"), field("shelf", "h1"), *rows("item", **more))
    assert gives(NEXT, given)[0] == expected


@pytest.mark.parametrize("title", ["li > h3", "li:nth-child(1) > h3"])
def test_fields_that_were_marked_in_different_records(gives, site, title):
    def listing(*books):
        return "<ul>" + "".join(f"<li><h3>{title}</h3>{badge}</li>" for title, badge in books)

    sale, new = "<b class=sale>Sale</b>", "<i class=new>New</i>"
    stored = listing(("Dune", ""), ("Edda", sale), ("Ubik", new), ("Kim", ""))
    fields = field("title", title), field("sale", ".sale"), field("new", ".new")
    given = sample(site.url, stored, container("ul > li", repeated=True), *fields)
    found, told = gives(listing(("Emma", new), ("Odes", ""), ("Poems", sale + new)), given)
    assert "4 items" in told and "Not carried" not in told
    assert found == [
        {"title": "Emma", "sale": None, "new": "New"},
        {"title": "Odes", "sale": None, "new": None},
        {"title": "Poems", "sale": "Sale", "new": "New"},
    ]


def test_required_and_vary(gives, site):
    page = shelf("New", ("Emma", "$7"), ("Emma", "$8"), ("Kim", ""), ("Edda", "$7"))
    schemas = schema(title={}, price={"required": True, "vary": True})
    found, _ = gives(page, sample(site.url, SHELF, *rows()), items=schemas)
    assert found == [{"title": "Emma", "price": "$7"}, {"title": "Edda", "price": "$7"}]


def annotate(**annotation):
    return f' data-scrapy-annotate="{html.escape(json.dumps(annotation))}"'


def test_an_old_sample_inside_its_spider(gives, site):
    part = annotate(annotations={"content": "by"}, generated=True)
    marked = (
        book()
        .replace("<h1", "<h1" + annotate(annotations={"content": "title"}, required=["title"]))
        .replace("<img", "<img" + annotate(annotations={"src": "cover"}, variant=0))
        .replace("<th", "<th" + annotate(annotations={"content": "#sticky"}))
        .replace("Frank", f"<ins{part}>Frank</ins>")
    )
    old = {"url": site.url, "scrapes": "book", "annotated_body": marked, "original_body": book()}
    found, told = gives(EMMA, spider={"templates": [old]})
    assert found == [{"title": "Emma", "cover": "/Emma.jpg", "_required1": "Stock", "by": "Jane"}]
    assert "only required" in told


def test_old_variants(gives, portia, site):
    marked = SHELF.replace("<h1", "<h1" + annotate(annotations={"content": "shelf"}))
    for variant in (1, 2):
        for tag, name in {"<dt": "title", "<dd class=price": "price"}.items():
            mark = annotate(annotations={"content": name}, variant=variant)
            marked = marked.replace(f"{tag}>", f"{tag}{mark}>", 1)
    found, _ = gives(NEXT, {"url": site.url, "scrapes": "book", "annotated_body": marked})
    assert found == [{"shelf": "New", "variants": RECORDS}]
    assert portia.written()["spiders/shop.pages/s0.html"] == SHELF


def test_annotations_by_tag_number(gives, site):
    title = {"tagid": 5, "annotations": {"content": "title"}}
    by = {"tagid": "18", "annotations": {"content": "by"}, "generated": True, "slice": [3, 8]}
    found, _ = gives(EMMA, sample(site.url, book(), title, by, version="0.12.0"))
    assert found == [{"title": "Emma", "by": "Jane"}]


def test_a_sample_with_no_stored_page_learns_from_its_url(portia, site):
    site["/dune"], site["/emma"] = book(), EMMA
    given = sample(f"{site.url}/dune", "", field("title", "h1"))
    told = portia({"start_urls": [f"{site.url}/emma"], "links_to_follow": "none"}, given)
    assert "no stored page" in told and portia.crawl().values("title") == ["Emma"]


def test_what_is_lost_is_named_and_the_rest_works(gives, site):
    given = sample(
        site.url,
        book(),
        field("title", "h1", extractors=["absent"]),
        field("gone", ".gone"),
        field("broken", "h1[", selection_mode="css"),
        field("cut", "h1", extractors=["bad"]),
        field("empty", ".price", "title"),
        field("_links", ".tags"),
        {"ignore": True, "tagid": 3},
        container("div", "a", "b"),
        container("div", "b", "a"),
    )
    links = {"url": site.url, "page_type": "links", "name": "menu"}
    deep = sample(site.url, "<div>" * 3000, field("title", "h1"), name="deep")
    files = {"extractors": {"bad": {"regular_expression": "("}}}
    files["items"] = schema(isbn={"required": True})
    found, told = gives(EMMA, given, {}, links, deep, **files)
    assert found == [{"title": "Emma", "empty": None}]
    for named in ("absent", "gone", "broken", "cut", "empty", "isbn", "menu", "deep"):
        assert repr(named) in told
    assert all(it in told for it in ("region of links", "ignored region", "inside each other"))
