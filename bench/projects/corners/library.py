"""The Python rows of `corners`. Run in each program's own environment, it times them at each size.

A row is its usual size, a maker of its input, and the work on that input. Selector rows count the
parsing too, since a lazy tree would otherwise hide its cost.
"""

import json
import os
import re
import time
import zlib
from pathlib import Path

PROGRAM = os.environ["BENCH_TOOL"]
URL = "http://shop.test/a/b.html"
MANUAL = Path("/usr/share/doc/cmake-data/html/genindex.html")

if PROGRAM == "Scrapy":
    import scrapy as lib
    from parsel import Selector as parse  # noqa: N813
    from scrapy.http import HtmlResponse, JsonResponse

    def page(text):
        return (JsonResponse if text[0] == "{" else HtmlResponse)(URL, body=text, encoding="utf-8")

    def submit(page):
        return lib.FormRequest.from_response(page, formdata={"f0": "x"})
else:
    import netweir as lib
    from netweir import parse

    def page(text):
        kind = "application/json" if text[0] == "{" else "text/html"
        return lib.Page(URL, body=text.encode(), headers={"content-type": kind})

    def submit(page):
        return page.form().request({"f0": "x"})


def many(part, before="", after=""):
    return lambda n: before + "".join(part.format(i=i, k=i % 7) for i in range(n)) + after


ROW = (
    '<tr id="r{i}" class="row k{k}" data-n="{i}"><th>Lamp {i}</th><td class="price">£{i}.50</td>'
    '<td><a href="../p/{i}?k={k}">More</a> <i>new</i></td></tr>'
)
table = many(ROW, "<h1>Shop</h1><table><tbody>", "</tbody></table><footer>End</footer>")
terms = many("<dt>Term {i}</dt><dd>Says {i}</dd>", "<h1>Terms</h1><dl><b></b>", "<hr></dl>")
attributes = many(' a{i}="{i}"', "<p", ">x</p>")
classes = many("c{i} ", '<p class="', '">x</p>')
entities = many("Tea &amp; caf&eacute; {i} ", "<p>", "</p>")
broken = many("<p><b>{i}<i>x</b>y</i><table>z<tr><td>c</table>")
feed = many('<e xmlns:p="urn:{k}" n="{i}"><p:t>{i}</p:t></e>', '<f xmlns="urn:f">', "</f>")
FORM = "<form method=post action=/buy>"
inputs = many('<input name="f{i}" value="{i}">', FORM, "</form>")
boxes = many('<input type=checkbox name="box" value="{i}" checked>', FORM, "</form>")
radios = many('<input type=radio name="r{i}" value="{i}" checked>', FORM, "</form>")
options = many("<option selected>{i}", FORM + "<select name=s multiple>", "</select></form>")
forms = many('<form method=post action=/buy id="f{i}"><input name=q value="{i}"></form>')


def deep(n):
    return "<div class=d>x" * n + "<a>end</a>" + "</div>" * n


def manual(kilobytes):
    return MANUAL.read_text()[: kilobytes * 1000].rpartition("<li>")[0]


def records(n):
    return json.dumps(
        {"all": [{"id": i, "name": f"Lamp {i}", "tags": ["a", "b"]} for i in range(n)]}
    )


def keys(n):
    return {f"k{i}": str(i) for i in range(n)}


def select(node, query):
    return node.css(query[4:]) if query.startswith("css ") else node.xpath(query)


def whole(query):
    return lambda text: select(parse(text), query).getall()


def each(outer, query):
    return lambda text: [select(it, query).get() for it in parse(text).css(outer)]


def by_id(find):
    def work(text):
        root = parse(text)
        return [find(root, id).getall() for id in root.css("tr::attr(id)").getall()]

    return work


def drop_each(text):
    root = parse(text)
    for row in root.css("tr"):
        row.css("i").drop()
        row.css("th::text").get()
    return root.css("td ::text").getall()


def drop_rows(text):
    root = parse(text)
    root.css("tr").drop()
    return root.css("::text").getall()


def without_namespaces(text):
    root = parse(text, type="xml")
    root.remove_namespaces()
    return root.xpath("//t/text()").getall()


def each_form(text):
    found = page(text)
    return [found.form(f"#{id}").action for id in found.css("form::attr(id)").getall()]


def each_record(text):
    found = page(text)
    return [found.json()["all"][i]["id"] for i in range(len(found.json()["all"]))]


def join_each(text):
    found = page(text)
    return [*map(found.urljoin, found.css("a::attr(href)").getall())]


def extract(text):
    fields = {"name": lib.css("th::text"), "price": lib.css(".price::text", re=r"[\d.]+")}
    item = type("Lamp", (lib.Item,), fields)
    return [dict(item.extract(row)) for row in parse(text).css("tr")]


def fill(values):
    item = type("Wide", (lib.Item,), {name: lib.Field() for name in values})()
    for name, value in values.items():
        item[name] = value
    return dict(item)


def learn(values):
    def work(text):
        given = values(text) if callable(values) else values
        spider = type("S", (lib.SampleSpider,), {"samples": [lib.Sample(URL, given, html=text)]})
        items = spider().extract(page(text))
        assert items
        return items

    return work


def learn_from_many(n):
    text = "<main><h1>Lamp {0}</h1><p class=price>£{0}.50</p></main>".format
    samples = [
        lib.Sample(f"{URL}?{i}", {"name": f"Lamp {i}", "price": f"{i}.50"}, html=text(i))
        for i in range(n)
    ]
    return type("S", (lib.SampleSpider,), {"samples": samples})().extract(page(text(n)))


LAMPS = [{"name": f"Lamp {i}", "price": f"{i}.50"} for i in (1, 2)]

WHOLE = {
    table: [
        "css tr:nth-child(2n) > td:last-child a::attr(href)",
        "css tr:nth-last-of-type(3n) th::text",
        "css tr ~ tr > th::text",
        "css tr:has(i):not(.k1) th::text",
        "css th::text, td::text, a::text",
        "css tr:contains('Lamp 7') th::text",
        "css tbody",
        "//th/text() | //td/text() | //a/@href",
        "//tr[position() > last() - 5]/@id",
        "(//td)[last()]/a/@href",
        "//tr[th = //tr[last()]/th]/@id",
        "//tr[count(../tr) > 1]/@id",
        "//tr[@id = //tr[td/i]/@id]/@id",
        "//a[not(@href = preceding::a/@href)]/@href",
        "//td/ancestor::*/@id",
        "//th/following::a[1]/@href",
        "//th/preceding::a[1]/@href",
        "//th/preceding::a[last()]/@href",
        "//tr/following-sibling::tr[position() > 1][1]/@id",
        "//tr[contains(.., 'Lamp 3')]/@id",
        "//tr[id(@id)]/@id",
        "//tr[not(@data-n < //tr/@data-n)]/@id",
        "//tr[not(../tr/@data-n > @data-n)]/@id",
        "//tr[not(@data-n < preceding-sibling::tr/@data-n)]/@id",
        "//tr[re:test(@id, '7$')]/@id",
        "set:difference(//td, //td[a])/text()",
        "normalize-space(/)",
    ],
    terms: [
        "css dt + dd::text",
        "css hr ~ dd, b ~ dd",
        "css dt:has(~ hr)::text",
        "//dt/following-sibling::dd/text()",
        "//dt/following-sibling::dd[1]/text()",
        "//dt/following-sibling::dd[last()]/text()",
        "//dd[preceding-sibling::dt[1] = 'Term 7']/text()",
        "//dd[count(preceding-sibling::dt) = 7]/text()",
        "//dd[preceding-sibling::b and following-sibling::hr]/text()",
        "//dd[not(following-sibling::h2)]/text()",
        "//dd[not(. = preceding-sibling::dd)]/text()",
        "//dt/preceding::h1[1]/text()",
    ],
}
EACH = {
    (table, "tr"): [
        "css td.price::text",
        "css tr:nth-child(2n) a::attr(href)",
        "css tr:last-of-type th::text",
        "td[last()]/a/@href",
        "normalize-space()",
        "//h1/text()",
        "//footer/text()",
        "../tr[1]/th/text()",
        "../tr[last()]/th/text()",
        "../tr[last()-1]/th/text()",
        "../tr[position() > last()-3]/th/text()",
        "../tr/th/text()",
        "count(preceding-sibling::tr)",
        "count(preceding::th)",
        "preceding-sibling::tr/th/text()",
        "ancestor::table/preceding-sibling::h1/text()",
    ],
    (terms, "dt"): [
        "following-sibling::dd/text()",
        "following-sibling::dd[1]/text()",
        "preceding-sibling::dd[1]/text()",
        "preceding::h1[1]/text()",
        "(preceding::dt)[last()]/text()",
        "(following-sibling::dd)[2]/text()",
        "following::dd/text()",
    ],
}

ROWS = {
    **{f"`{q}`": (500, make, whole(q)) for make, all in WHOLE.items() for q in all},
    **{f"`{q}` in each row": (500, m, each(o, q)) for (m, o), all in EACH.items() for q in all},
    "Deep: `div div a`": (200, deep, whole("css div div a::text")),
    "Deep: `:has`": (200, deep, whole("css div:has(a)::attr(class)")),
    "A manual's links, KB": (250, manual, whole("css li a::attr(href)")),
    "Attributes of an element": (1000, attributes, lambda t: dict(parse(t).css("p")[0].attrib)),
    "Classes of an element": (5000, classes, whole("css .c7.c8::text")),
    "Entities": (5000, entities, whole("css p::text")),
    "Misnested markup": (500, broken, whole("css td::text")),
    "XML namespaces": (1000, feed, without_namespaces),
    "`attrib` of each link": (1000, table, lambda t: [a.attrib["href"] for a in parse(t).css("a")]),
    "`re`": (1000, table, lambda t: parse(t).css("td::text").re(r"£(\d+)\.(\d+)")),
    "`drop` in each row": (1000, table, drop_each),
    "`drop` of all rows": (1000, table, drop_rows),
    "Each row by `#id`": (500, table, by_id(lambda it, id: it.css(f"#{id} th::text"))),
    "Each row by `@id = $id`": (
        500,
        table,
        by_id(lambda it, id: it.xpath("//tr[@id = $id]/th/text()", id=id)),
    ),
    "A new query each time": (
        200,
        range,
        lambda n: [parse("<p>").xpath(f"//p[@a={time.time_ns()}]").get() for _ in n],
    ),
    "`json()`": (2000, records, lambda t: page(t).json()),
    "`json()` for each record": (2000, records, each_record),
    "`jmespath`: one value": (2000, records, lambda t: page(t).jmespath("all[1].name").get()),
    "`jmespath`: filter": (2000, records, lambda t: page(t).jmespath("all[?id>`5`].name").getall()),
    "`jmespath`: sort": (2000, records, lambda t: page(t).jmespath("sort_by(all,&name)").getall()),
    "`jmespath` in each record": (
        1000,
        records,
        lambda t: [it.jmespath("name").get() for it in page(t).jmespath("all")],
    ),
    "Form: inputs": (500, inputs, lambda t: len(submit(page(t)).body)),
    "Form: boxes of one name": (500, boxes, lambda t: len(submit(page(t)).body)),
    "Form: radio groups": (500, radios, lambda t: len(submit(page(t)).body)),
    "Form: options": (500, options, lambda t: len(submit(page(t)).body)),
    "Form: one of many": (500, forms, lambda t: len(submit(page(t)).body)),
    "Form: each of many": (100, forms, each_form),
    "`urljoin`": (1000, table, join_each),
    "`follow_all`": (1000, table, lambda t: [it.url for it in page(t).follow_all(css="a")]),
    "`Request` and `replace`": (
        1000,
        range,
        lambda n: [lib.Request(f"{URL}?{i}", meta={"i": i}).replace(priority=1).url for i in n],
    ),
    "`Item`: fields": (1000, keys, fill),
    "`Item.extract` of each row": (1000, table, extract),
    "Learning: one item": (500, table, learn({"name": "Lamp 3", "price": 3.5, "end": "End"})),
    "Learning: records": (500, table, learn(LAMPS)),
    "Learning: records of siblings": (
        500,
        terms,
        learn([{"term": f"Term {i}", "says": f"Says {i}"} for i in (1, 2)]),
    ),
    "Learning: a list": (500, table, learn({"names": ["Lamp 1", "Lamp 2"]})),
    "Learning: a value in every row": (500, table, learn([it | {"is": "new"} for it in LAMPS])),
    "Learning: fields": (
        20,
        terms,
        learn(lambda t: {f"f{i}": f"Says {i}" for i in range(t.count("<dd>"))}),
    ),
    "Learning: samples": (10, int, learn_from_many),
    "Learning: a manual, KB": (100, manual, learn({"title": "Index", "options": ["--build"]})),
}


def timed(work, given):
    """The least CPU of a few runs, and a digest of the answer."""
    times = []
    while len(times) < 5 and sum(times) < 0.1:
        began = time.process_time()
        answer = work(given)
        times.append(time.process_time() - began)
    return min(times), zlib.crc32(repr(answer).encode())


def main():
    asked, rows = json.loads(Path("asked.json").read_text()), {}
    for name, (usual, make, work) in ROWS.items():
        if re.search(asked["pattern"], f"Python {name}"):
            rows[name] = runs = {}
            for size in (max(4, round(usual * scale)) for scale in asked["scales"]):
                try:
                    runs[size] = timed(work, make(size))
                except Exception:
                    if PROGRAM == "ours":
                        raise
                    break  # The peer lacks the feature.
                if runs[size][0] > asked["patience"]:
                    break
    Path("answers.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
