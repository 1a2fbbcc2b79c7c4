"""XML and CSV feeds. How a text is read is tested on pages made here, and the rest in crawls."""

import csv
import gzip
import io
import random
import re

import netweir
import pytest
from support.build import ROOT
from support.site import Reply


class Rows(netweir.CSVFeedSpider):
    def parse_row(self, page, row):
        return row


class Nodes(netweir.XMLFeedSpider):
    def parse_node(self, page, node):
        return {"title": node.xpath("title/text()").get(), "link": node.css("link::text").get()}


def read(spider, body, content_type="text/html; charset=utf-8"):
    """The items, and the text of each error."""
    body = body.encode() if isinstance(body, str) else body
    page = netweir.Page("http://shop.test/feed", body, headers={"Content-Type": content_type})
    items, errors = [], []
    try:
        for output in spider.parse(page):
            items.append(output) if isinstance(output, dict) else errors.append(repr(output))
    except netweir.FeedError as error:
        errors.append(str(error))
    return items, errors


def named(forms):
    return pytest.mark.parametrize("body", forms.values(), ids=forms)


CSV = 'name,price,note\nCafé crème,"1,50",\nThé à la menthe,2,"a ""b""; c"\n'
ROWS = [
    {"name": "Café crème", "price": "1,50", "note": ""},
    {"name": "Thé à la menthe", "price": "2", "note": 'a "b"; c'},
]
SEMICOLONS = 'name;price;note\nCafé crème;1,50;\nThé à la menthe;2;"a ""b""; c"\n'


@named(
    {
        "clean": CSV,
        "semicolons": SEMICOLONS,
        "tabs": 'name\tprice\tnote\nCafé crème\t1,50\t\nThé à la menthe\t2\ta "b"; c',
        "bars": 'name|price|note\nCafé crème|1,50|\nThé à la menthe|2|a "b"; c',
        "sep": "sep=;\r\n" + SEMICOLONS,
        "quoted sep": '\ufeff"sep=,"\n' + CSV,
        "bom": "\ufeff" + CSV,
        "utf-16": CSV.encode("utf-16"),
        "legacy": CSV.encode("cp1252"),
        "crlf": CSV.replace("\n", "\r\n"),
        "cr": CSV.replace("\n", "\r"),
        "blank rows": "\n \n" + CSV.replace("\n", "\n\n,,\n"),
        "title": "Price list\n" + CSV,
        "padded title": "Price list;;\n;;\n" + SEMICOLONS,
        "title with a comma": "Prices, March 2026\nBy: us\n\n" + CSV,
        "sentence": "Prices, March 2026\n" + CSV,
        "long preamble": "A\nB\nC\nD\nE\n" + CSV,
        "trailing delimiter": CSV.replace("\n", ",\n"),
        "trailing delimiter on rows": CSV.replace("\n", ",\n").replace("note,", "note"),
        "padded header": CSV.replace("name,price", " name ,price "),
        "header again": CSV + "name,price,note\n",
        "totals": CSV + "Total,3.50,\n",
        "totals apart": SEMICOLONS + ';;\n"Grand total (2 items):";3,50 €\r\n;;\n',
        "fence": f"\n```csv\r\n{CSV}```\n",
        "ctrl-z": CSV + "\x1a",
        "gzip": gzip.compress(CSV.encode()),
    }
)
def test_a_csv_feed_as_published_gives_the_rows_of_a_clean_one(body):
    assert read(Rows(), body) == (ROWS, [])


def test_whatever_pythons_csv_module_writes_is_read_back():
    chance = random.Random(5)
    for _ in range(1500):
        names = [f"c{number}" for number in range(chance.randint(2, 5))]
        rows = [
            {
                name: "".join(chance.choices('aé1 ,;\t|"\n', k=chance.randint(0, 5)))
                for name in names
            }
            for _ in range(chance.randint(1, 6))
        ]
        quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        text = io.StringIO()
        writer = csv.DictWriter(text, names, delimiter=chance.choice(",;\t|"), quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
        filled = [row for row in rows if "".join(row.values()).strip()]
        assert read(Rows(), text.getvalue()) == (filled, []), text.getvalue()


@pytest.mark.parametrize(
    ("last", "options", "warns"),
    [
        (["Total", "1.9"], {}, True),
        (["Total Recall", "9"], {}, False),
        (["Total", "3"], {"keep_totals": "true"}, False),
        (["x\nTotal,3", "5"], {}, False),
    ],
)
def test_a_last_row_that_may_be_no_total_is_kept(caplog, last, options, warns):
    rows, text = [["Esso", "1"], ["Shell", "2"], last], io.StringIO()
    csv.writer(text).writerows([["name", "price"], *rows])
    items, errors = read(Rows(**options), text.getvalue())
    assert ([[*item.values()] for item in items], errors) == (rows, [])
    assert ("line 4 is labelled as totals" in caplog.text) == warns


def test_a_fence_is_no_part_of_a_single_column():
    rows = [{"who": "Ann"}, {"who": "```"}, {"who": "Bo"}]
    assert read(Rows(), "```\nwho\nAnn\n```\nBo\n```") == (rows, [])
    assert read(Rows(headers=["who"]), "```csv\nAnn\n```\nBo\n```\n") == (rows, [])
    assert read(Rows(), "who\nAnn\n```") == (rows[:2], [])
    [], [error] = read(Rows(), "```csv\nwho\nAnn\n```\nEnjoy!")
    assert "line 1: a Markdown fence" in error


@pytest.mark.parametrize(
    ("lines", "options", "said"),
    [
        ("name,weight,price|,kg,EUR|a,1,2.50|b,,3", {}, "passed over"),
        ("name;length|-;[m]|a;1,5|b;2", {}, "passed over"),
        ("weight|(kg)|1|2", {}, "passed over"),
        ("name,weight|,kg|a,1|b,2", {"keep_units": True}, None),
        ("name,weight|Nails,kg|a,1|b,2", {}, "may be units"),
        ("name,size|,M|a,38|b,40", {}, "may be units"),
        ("name,count|,-|a,1|b,2", {}, "may be units"),
        ("code|EUR|840|826", {}, "may be units"),
        ("name,unit|,kg|a,lb|b,2", {}, None),
        ("name,count|a,-|b,1|c,2", {}, None),
    ],
)
def test_a_row_of_units_is_left_out_only_if_it_can_be_nothing_else(caplog, lines, options, said):
    caplog.set_level("INFO")
    items, errors = read(Rows(**options), lines.replace("|", "\n"))
    rows = [line.split(";" if ";" in lines else ",") for line in lines.split("|")]
    first = 2 if said == "passed over" else 1
    assert ([[*item.values()] for item in items], errors) == (rows[first:], [])
    assert said in caplog.text if said else not caplog.text


def test_a_declared_or_given_encoding_is_used():
    body, rows = "a,b\nж,1".encode("koi8-r"), [{"a": "ж", "b": "1"}]
    assert read(Rows(), body, "application/vnd.ms-excel; charset=koi8-r") == (rows, [])
    assert read(Rows(encoding="koi8-r"), body) == (rows, [])


@pytest.mark.parametrize(
    ("body", "error", "settled", "rows"),
    [
        (
            "a,b;c\n1,2;3",
            "line 1: both.*set delimiter",
            {"delimiter": ";"},
            [{"a,b": "1,2", "c": "3"}],
        ),
        (
            "\nBy,us\na,b,c\nx,y,z",
            "line 2: .*set header_line",
            {"header_line": "3"},
            [{"a": "x", "b": "y", "c": "z"}],
        ),
        (
            "who\nDoe, J\nRoe, R",
            "line 1: .*set header_line",
            {"header_line": 1},
            [{"who": "Doe, J"}, {"who": "Roe, R"}],
        ),
        (
            "price\n1,5\n2,5",
            "line 1: .*set header_line",
            {"header_line": 1},
            [{"price": "1,5"}, {"price": "2,5"}],
        ),
        (
            "Generated,2024-01-01\nname,price\nA,1",
            "line 1: .*set header_line",
            {"header_line": 2},
            [{"name": "A", "price": "1"}],
        ),
        (
            "a,a\n1,2",
            'line 1: .*"a" twice; set headers',
            {"headers": ["a", "b"], "header_line": 1},
            [{"a": "1", "b": "2"}],
        ),
        ('"a,b\n1,2', "line 1: .*quotechar", {"quotechar": "'"}, [{'"a': "1", "b": "2"}]),
    ],
)
def test_an_ambiguous_feed_names_the_line_and_what_settles_it(body, error, settled, rows):
    items, errors = read(Rows(), body)
    assert items == [] and len(errors) == 1 and re.match(error, errors[0])
    assert read(Rows(**settled), body) == (rows, [])


@pytest.mark.parametrize(
    ("titles", "name", "values"),
    [
        ("Price list\n", "price", ["1.50", "2"]),
        ("Prices, March 2026\nBy us\n\n", "cost", ["1.50", "2", "3", "4"]),
        ("Customers\r\n\r\n", "full_name", ["Ann Lee", "Bo"]),
        ('"Pages to visit"\n', "URL", ["https://a.test/", "https://b.test/"]),
        ("# Exported: 2026-01-02\n# By: us\n", "colour", ["red", "blue"]),
        ("", "amount", ["NaN", "1", "2"]),
        ("", "first name", ["Ann", "Bo"]),
        ("", "name", ["Title", "Bo"]),
        ("", "unit cost", ["1", "unknown", "2"]),
    ],
)
def test_a_title_over_one_column_is_passed_over(titles, name, values):
    body = titles + "\n".join([name, *values])
    assert read(Rows(), body) == ([{name: value} for value in values], [])


@pytest.mark.parametrize("body", ["Our costs\nnet\n1\n2", "Staff\n\nwho\nAnn", "Staff\nname\nAnn"])
def test_a_line_over_one_column_that_may_be_a_title_is_asked_about(body):
    items, errors = read(Rows(), body)
    assert items == [] and re.match("line 1: .*set header_line", errors[0])


@pytest.mark.parametrize(
    "body",
    [
        "a,b\nx,y,z\nu,1,w",
        "a,b,\nx,y,z\nu,1,w",
        "What,Cost\nname,price\nA,1",
        "Prices, March\nname,price\nA,1",
    ],
)
def test_a_line_that_may_be_the_header_is_never_dropped_as_a_title(body):
    items, errors = read(Rows(), body)
    assert items == [] and re.match("line 1: .*set header_line", errors[0])


@pytest.mark.parametrize(
    ("body", "options", "rows"),
    [
        (
            "A;1,5\nB;2,5",
            {"headers": ["n", "p"], "delimiter": ";"},
            [{"n": "A", "p": "1,5"}, {"n": "B", "p": "2,5"}],
        ),
        ("n;p\nA;1", {"headers": ["n", "p"]}, [{"n": "A", "p": "1"}]),
        ("a\n1\n2, 3\n4", {}, [{"a": "1"}, {"a": "2, 3"}, {"a": "4"}]),
        ("a, b\n1, 2", {}, [{"a": "1", "b": "2"}]),
        (",a\n0,x", {}, [{"column_1": "0", "a": "x"}]),
        ("a,b,\n1,2,x", {}, [{"a": "1", "b": "2", "column_3": "x"}]),
        ("a,b,c\n1,,\n2,,", {}, [{"a": "1", "b": "", "c": ""}, {"a": "2", "b": "", "c": ""}]),
        ("a,2025,2026\nx,1,2", {}, [{"a": "x", "2025": "1", "2026": "2"}]),
        ('a,b\n"1\r\n\r\n2",5" nail', {}, [{"a": "1\r\n\r\n2", "b": '5" nail'}]),
        ("a,b\nx\0y,1", {}, [{"a": "x\0y", "b": "1"}]),
        ("a,b\n", {}, []),
    ],
)
def test_unusual_tables_keep_every_cell(body, options, rows):
    assert read(Rows(**options), body) == (rows, [])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_bad_row_is_reported_by_its_line_and_the_rest_are_kept(end):
    lines = ["a,b", "1,x", "", "2", '3,"open', "4,x", '5,"x"', "6,x,y", "7,x", '8,"cut']
    items, errors = read(Rows(), end.join(lines))
    assert items == [{"a": number, "b": "x"} for number in "1457"]
    assert [re.search(r"line (\d+)", error)[1] for error in errors] == ["4", "5", "8", "10"]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("", "empty"),
        (",,\n,,", "no header and no rows"),
        ('Title\n"a,b\nx,y\nu,v', "line 2: its quotes"),
        ("<!DOCTYPE html>\n<p>Sorry, gone", "HTML or XML"),
        ('[\n{"a": 1, "b": 2}]', "JSON"),
        (b"PK\x03\x04\0\0", "workbook"),
        (CSV.encode("utf-16-le"), "set encoding"),
    ],
)
def test_what_is_not_csv_is_an_error(body, error):
    items, errors = read(Rows(), body)
    assert items == [] and error in errors[0]


def test_a_gzip_file_that_stops_short_gives_only_whole_rows_and_an_error():
    text = "n,square\n" + "".join(f"{n},{n * n}\n" for n in range(5000))
    items, errors = read(Rows(), gzip.compress(text.encode())[:9000])
    assert len(items) > 100 and "ended early" in errors[0]
    assert items == [{"n": str(n), "square": str(n * n)} for n in range(len(items))]


ITEMS = "".join(
    f"<item><title>Café {n} &amp; thé</title><link>http://a.test/{n}</link></item>\n"
    for n in (1, 2)
)
XML = f"<rss><channel><title>All</title>\n{ITEMS}</channel></rss>"
NODES = [{"title": f"Café {n} & thé", "link": f"http://a.test/{n}"} for n in (1, 2)]
LATIN = ('<?xml version="1.0" encoding="ISO-8859-1"?>' + XML).encode("latin-1")


@named(
    {
        "clean": XML,
        "default namespace": XML.replace("<rss>", '<rss xmlns="http://purl.org/rss/1.0/">'),
        "namespace on each": XML.replace("<item>", '<item\n xmlns="urn:x" id="a>b">'),
        "cdata": re.sub(r"(Café \d) &amp; thé", r"<![CDATA[\1 & thé]]>", XML),
        "decoys": XML.replace("All", "<![CDATA[<item>]]><!-- <item> --><items/><g:item/>"),
        "leading space": '\ufeff \r\n<?xml version="1.0"?><!DOCTYPE rss [<!ENTITY a "b">]>' + XML,
        "html entities": XML.replace("é", "&eacute;").replace("&amp;", "&"),
        "unclosed child": XML.replace("</item>", "<description>a<br>b < c</description></item>"),
        "declared legacy": LATIN,
        "utf-16": XML.encode("utf-16"),
        "gzip": gzip.compress(LATIN),
    }
)
def test_an_xml_feed_as_published_gives_the_nodes_of_a_clean_one(body):
    assert read(Nodes(), body) == (NODES, [])


def test_names_work_as_the_feed_writes_them_and_as_the_spider_binds_them():
    class Entries(netweir.XMLFeedSpider):
        itertag = "a:entry"
        namespaces = [("a", "urn:atom"), ("shop", "urn:g")]

        def parse_node(self, page, node):
            names = "id", "a:id", "g:id", "shop:id", "m:id"
            return {"found": [node.xpath(f"{name}/text()").getall() for name in names]}

    body = """<feed xmlns="urn:atom" xmlns:g="urn:g"><x xmlns="urn:other"><entry/></x>
        <entry><id>1</id><g:id>2</g:id><m:id xmlns:m="urn:m">3</m:id></entry><entry/></feed>"""
    found = [["1"], ["1"], ["2"], ["2"], ["3"]]
    assert read(Entries(), body) == ([{"found": found}, {"found": [[]] * 5}], [])


def test_a_node_keeps_inherited_namespaces_and_has_undeclared_prefixes():
    class Whole(netweir.XMLFeedSpider):
        def parse_node(self, page, node):
            return {"found": node.get() if node.attrib else node.xpath("z:b/text()").get()}

    body = '<r xmlns:g="urn:g"><item k="1"><g:a>1</g:a></item><item><z:b>2</z:b></item></r>'
    markup = '<item xmlns:g="urn:g" k="1"><g:a>1</g:a></item>'
    assert read(Whole(), body) == ([{"found": markup}, {"found": "2"}], [])


def test_a_node_inside_a_node_is_given_too():
    body = "<r><item><title>a</title><item><title>b</title></item></item></r>"
    assert [item["title"] for item in read(Nodes(), body)[0]] == ["a", "b"]


@pytest.mark.parametrize("rest", ["", ' rel="x"', ' rel="x" id="y>"'])
@pytest.mark.parametrize("bad", ["<item><title>x</title>", '<item><a b="c></a></item>'])
def test_a_broken_node_is_reported_by_its_line_and_the_rest_are_kept(bad, rest):
    body = XML.replace("\n", f"\n{bad}\n", 1).replace("<link>", f"<link{rest}>")
    items, errors = read(Nodes(), body)
    assert items == NODES and len(errors) == 1 and "line 2" in errors[0]


@pytest.mark.parametrize("root", ["", "<rss>"])
def test_a_feed_given_up_for_its_unclosed_comments_says_so(root):
    assert read(Nodes(), ITEMS + "<!-- >" * 31 + ITEMS) == (NODES * 2, [])
    items, (error,) = read(Nodes(), root + ITEMS + "<!-- >" * 32 + ITEMS)
    assert items == NODES and "32 or more comments or tags that are never closed" in error


def test_a_feed_cut_anywhere_gives_whole_nodes_and_an_error():
    for length in range(len(XML)):
        items, errors = read(Nodes(), XML[:length])
        assert items == NODES[: XML[:length].count("</item>")] and errors, XML[:length]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("<feed><entry/><entry/></feed>", "commonest are <entry>, <feed>; set itertag"),
        ("<html><p>Sorry", "it is an HTML page"),
        ("a,b", "it is not XML"),
    ],
)
def test_a_feed_without_the_tag_is_an_error(body, error):
    assert error in read(Nodes(), body)[1][0]


def test_rss_or_atom_with_no_entry_today_is_no_error():
    assert read(Nodes(), "<rss><channel><title>Quiet</title></channel></rss>") == ([], [])
    assert read(Nodes(itertag="entry"), "<feed><title>Quiet</title></feed>") == ([], [])
    assert "cut short" in read(Nodes(), "<rss><channel><title>Quiet</title>")[1][0]
    assert "set itertag" in read(Nodes(), "<rss><channel><entry/></channel></rss>")[1][0]
    assert "set itertag" in read(Nodes(itertag="itme"), "<rss><channel/></rss>")[1][0]


def test_the_html_iterator_reads_html():
    class Cells(netweir.XMLFeedSpider):
        iterator, itertag = "html", "tr"

        def parse_node(self, page, node):
            return {"cell": node.xpath("td/text()").get()}

    assert read(Cells(), "<TABLE><TR><TD>a<TR><TD>b") == ([{"cell": "a"}, {"cell": "b"}], [])


FEEDS = {
    "CSVFeedSpider": ("parse_row", 'int(record["n"])', "n\n{}\n", "{}\n"),
    "XMLFeedSpider": ("parse_node", 'int(record.attrib["n"])', "<r>\n{}</r>", '<item n="{}"/>\n'),
}


@pytest.mark.parametrize("base", FEEDS)
@pytest.mark.parametrize("verb", ["return", "yield"])
@pytest.mark.parametrize("define", ["def", "async def"])
def test_a_callback_of_any_kind_that_raises_costs_one_record(crawl, site, base, verb, define):
    hook, number, whole, each = FEEDS[base]
    site["/feed"] = whole.format("".join(map(each.format, [0, "x", *range(1, 2500)])))
    ran = crawl(f"""
        class Feed(netweir.{base}):
            start_urls = [SITE + "/feed"]
            {define} {hook}(self, page, record):
                {verb} {{"n": {number}}}
    """)
    assert ran.items == [{"n": n} for n in range(2500)]
    assert "line 3 of the feed: ValueError" in ran.stderr and "1 error" in ran.stderr


@pytest.mark.parametrize("define", ["def", "async def"])
def test_the_hooks_see_the_opened_file_and_each_records_results(crawl, site, define):
    site["/feed.gz"] = Reply(gzip.compress(b"# junk\nn\n1\n2"), content_type="application/gzip")
    site["/more"] = "<h1>More</h1>"
    ran = crawl(f"""
        class Feed(netweir.CSVFeedSpider):
            def start(self):
                url = SITE + "/feed.gz"
                yield netweir.Request(url, cb_kwargs={{"tag": "t"}}, meta={{"m": "m"}})
            def adapt_response(self, page):
                return page.replace(body=page.text.removeprefix("# junk"))
            {define} parse_row(self, page, row, tag):
                yield {{"n": row["n"] + tag + page.meta["m"]}}
                yield page.follow("/more", self.more)
            def process_results(self, page, results):
                return [*results, {{"n": str(len(results))}}]
            def more(self, page):
                return {{"n": page.css("h1::text").get()}}
    """)
    assert ran.values("n") == ["1tm", "2", "2", "2tm", "More"]


@pytest.mark.parametrize(
    ("page", "kept", "error"),
    [
        (XML[:-30], 1, "the feed is cut short"),
        (Reply(XML, 404), 0, "the feed has status 404"),
        (gzip.compress(XML.encode() * 100), 0, "past max_response_size"),
    ],
    ids=["cut", "missing", "large"],
)
def test_a_feed_that_was_not_read_to_its_end_fails_the_crawl(crawl, site, page, kept, error):
    site["/feed"] = page
    source = """
        class Feed(netweir.XMLFeedSpider):
            start_urls = [SITE + "/feed"]
            def parse_node(self, page, node):
                return {"title": node.xpath("title/text()").get()}
    """
    ran = crawl(source, status=1, max_response_size=5000)
    assert len(ran.items) == kept and error in ran.stderr


@pytest.mark.parametrize("define", ["def", "async def"])
def test_middlewares_and_pipelines_see_only_the_good_rows_until_the_spider_closes(
    crawl, site, define
):
    site["/feed"] = "n,m\n1,a\nshort\n2,a\nshort\n3,stop\n4,a"
    ran = crawl(f"""
        class Marks:
            def process_spider_output(self, page, outputs):
                return (item | {{"seen": True}} for item in outputs)
        class Feed(netweir.CSVFeedSpider):
            start_urls = [SITE + "/feed"]
            spider_middlewares = [Marks]
            pipelines = [lambda item: {{"n": item["n"], "seen": item["seen"]}}]
            {define} parse_row(self, page, row):
                if row["m"] == "stop":
                    raise netweir.CloseSpider("enough")
                return row
    """)
    assert ran.items == [{"n": "1", "seen": True}, {"n": "2", "seen": True}]
    assert re.findall(r"ERROR.*line (\d): the row is left out", ran.stderr) == ["3", "5"]


def test_the_examples_in_the_docs_read_the_example_shop(crawl, site):
    shop = ROOT / "spiders-example/site"
    for file in filter(lambda file: file.is_file(), shop.rglob("*")):
        site[f"/{file.relative_to(shop)}"] = file.read_bytes()
    text = (ROOT / "docs/feeds.md").read_text().replace("https://shop.example", site.url)
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) == 3
    for example in examples:
        titles = crawl(example).values("title")
        assert len(titles) == 9 and "Germinal" in titles


@pytest.mark.parametrize(
    ("spider", "text"), [(Rows, "sep=,\nTitle\n" + CSV), (Rows, CSV), (Nodes, XML)]
)
def test_a_damaged_feed_gives_items_or_an_error(spider, text):
    chance = random.Random(3)
    pieces = [*"\",;\t\r\n<>/'&\0é\ufeff ", "", "<item>", "</item>", "<![CDATA[", "<!--", " xmlns="]
    for _ in range(1500):
        damaged = list(text)
        for _ in range(chance.randint(1, 5)):
            damaged[chance.randrange(len(damaged))] = chance.choice(pieces)
        body = "".join(damaged)
        if read(spider(), body) == ([], []):
            # The damage has left a header and nothing else.
            records = csv.reader(io.StringIO(body.removeprefix("sep=,\n"), newline=""))
            assert spider is Rows and len(list(records)) == 1, body
