"""Items as JSON Lines, JSON, CSV and XML, from the command line, a script and the service."""

import csv
import io
import json
import random
import re
import resource
import signal
import threading
from xml.etree import ElementTree

import pytest
from support.build import ROOT
from support.chain import ENDLESS
from support.project import wait_until

FORMATS = ["jsonl", "json", "csv", "xml"]
SPIDER = """
    class Given(netweir.Spider):
        name = "given"
        start_urls = [SITE + "/"]
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)

        def parse(self, page):
            yield from eval(page.text)
"""


def read(format, data):
    """Flat items, with every value as text and empty ones left out."""
    if format == "xml":
        root = ElementTree.fromstring(data)
        items = [{field.get("name", field.tag): field.text for field in item} for item in root]
    elif format == "csv":
        items = csv.DictReader(io.StringIO(data.decode(), newline=""), strict=True)
    else:
        items = json.loads(data) if format == "json" else map(json.loads, data.splitlines())
    return [{name: str(value) for name, value in item.items() if value} for item in items]


@pytest.fixture
def export(project, site):
    """Crawls the items of a Python expression into a file, and gives its bytes."""
    project.write("given.py", SPIDER)

    def export(items, name, flag="-O", status=0, **options):
        site["/"] = items if items else lambda _: None
        export.ran = project.run("crawl", "given", flag, name, **options)
        assert export.ran.status == status, export.ran.stderr
        file = project.root / name.partition(":")[0]
        return file.read_bytes() if file.exists() else export.ran.stdout.encode()

    return export


@pytest.mark.parametrize("format", FORMATS)
def test_a_late_field_is_kept_and_a_bad_item_costs_only_itself(export, project, format):
    data = export("[{'a': 1}, {'a': object()}, {'a': 2, 'b': 3}]", f"out/items.{format}", "-o")
    assert read(format, data) == [{"a": "1"}, {"a": "2", "b": "3"}]
    assert "JSON cannot carry" in export.ran.stderr
    assert [file.name for file in (project.root / "out").iterdir()] == [f"items.{format}"]


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_or_failed_crawl_gives_a_valid_document_and_spares_a_good_one(export, format):
    name = f"items.{format}"
    assert read(format, export(None, name, status=1)) == []
    assert read(format, export(None, f"-:{format}", status=1)) == []
    good = export("[{'a': 1}]", name)
    assert export(None, name, status=1) == good
    assert read(format, export("[]", name)) == []


@pytest.mark.parametrize("format", FORMATS)
def test_any_names_and_values_come_back(export, format):
    chance = random.Random(1)
    parts = [*"a1 \t\r\n\"'\\,:;<>&{}[]é名😀\u2028", "]]>", "xmlns"]

    def text():
        return "x" + "".join(chance.choices(parts, k=chance.randrange(4)))

    names = ["", "1st", *(text() for _ in range(40))]
    items = [{name: text() for name in chance.sample(names, 9)} for _ in range(4000)]
    assert read(format, export(ascii(items), f"items.{format}")) == items


def test_numbers_and_key_order_are_exact(export):
    items = "[{'z': 10**30, 'a': 0.1, 'm': {'y': [1, None, '}'], 'b': True}, 'n': None}, {}]"
    big, nested = "1" + "0" * 30, '{"y":[1,null,"}"],"b":true}'
    line = f'{{"z":{big},"a":0.1,"m":{nested},"n":null}}'
    assert export(items, "a.json").decode() == f"[\n{line},\n{{}}\n]\n"
    quoted = nested.replace('"', '""')
    assert export(items, "a.csv").decode() == f'z,a,m,n\r\n{big},0.1,"{quoted}",\r\n,,,\r\n'
    assert export(items, "a.xml").decode().splitlines()[2:4] == [
        f"<item><z>{big}</z><a>0.1</a><m><y><value>1</value><value></value><value>}}</value></y>"
        "<b>true</b></m><n></n></item>",
        "<item></item>",
    ]


def test_xml_replaces_what_it_cannot_carry(export):
    data = export(r"[{'a\0': 'b\x0b\uffff'}]", "a.xml")
    assert read("xml", data) == [{"a\ufffd": "b\ufffd\ufffd"}]


def test_no_cell_is_a_formula_and_numbers_are_left_alone(export):
    formulas = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=1", " =1", "-inf"]
    numbers = [-5, "-5", "-1.5e3", "a=b"]
    data = export(repr([{"=h": each} for each in formulas + numbers]), "a.csv")
    cells = [item["'=h"] for item in read("csv", data)]
    assert cells == [f"'{each}" for each in formulas] + [str(each) for each in numbers]


def test_no_two_columns_share_a_heading(export):
    data = export("""[{1: 'a', '1': 'b', '1_2': 'c', '=': 'd', "'=": 'e'}, {1: 'f'}]""", "a.csv")
    assert data == b"1,1_3,1_2,'=,'=_2\r\na,b,c,d,e\r\nf,,,,\r\n"


@pytest.mark.parametrize("format", ["json", "csv", "xml"])
def test_only_json_lines_are_added_to(export, format):
    first = export("[{'a': 1}]", f"items.txt:{format}", "-o")
    assert read(format, first) == [{"a": "1"}]
    assert export("[{'a': 2}]", f"items.txt:{format}", "-o", status=2) == first
    assert "use -O" in export.ran.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_crawl_leaves_its_items(project, site, how):
    project.write("given.py", SPIDER)
    over, out = threading.Event(), project.root / "out"
    site["/"] = "[{'a': 'kept'}, page.follow('/stall')]"
    site["/stall"] = lambda _: over.wait(60) and None
    flags = [part for format in FORMATS for part in ("-O", f"out/items.{format}")]
    with project.start("crawl", "given", *flags) as process:
        wait_until(lambda: sum(b"kept" in file.read_bytes() for file in out.glob("*")) == 4)
        process.send_signal(how)
        process.communicate(timeout=20)
    over.set()
    files = [file for file in out.iterdir() if file.read_bytes()]
    assert [read(file.suffix[1:], file.read_bytes()) for file in files] == [[{"a": "kept"}]] * 4
    assert (out / "items.csv" in files) == (how == signal.SIGINT)


@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_is_named_and_leaves_whole_items(export, project, format):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_001, 3_000_001))

    items = "({'n': n + 1, 'text': 'x' * 999} for n in range(20000))"
    export(items, f"out/items.{format}", status=1, preexec_fn=limit)
    assert f"cannot write out/items.{format}" in export.ran.stderr
    [file] = [file for file in (project.root / "out").iterdir() if file.read_bytes()]
    kept = [int(item["n"]) for item in read(file.suffix[1:], file.read_bytes())]
    assert kept and kept == list(range(1, len(kept) + 1))


def test_the_service_gives_what_the_command_line_gives(serve, export, site):
    daemon = serve(given=SPIDER)
    items = "[*({'a': n, 't': 'x' * 99} for n in range(1, 9000)), {'b': '=1'}]"
    site["/"] = items
    job = daemon.crawl("given")["id"]
    for format, kind in zip(FORMATS, ["x-ndjson", "/json", "text/csv", "/xml"], strict=True):
        expected = export(items, f"items.{format}")
        for reply in (
            daemon.get(f"/jobs/{job}/items", format=format),
            daemon.get("/parse", spider="given", url=site.url, format=format),
        ):
            assert kind in reply.headers["Content-Type"]
            assert reply.body == expected
        last = daemon.get(f"/jobs/{job}/items", format=format, offset=8999)
        assert [len(item) for item in read(format, last.body)] == [1]
        assert read(format, daemon.get(f"/jobs/{job}/items", format=format, limit=0).body) == []
    followed = daemon.get(f"/jobs/{job}/items", format="xml", follow="true")
    assert followed.body == expected
    assert "CSV" in daemon.get(f"/jobs/{job}/items", format="csv", follow="true").problem(400)
    assert "csv" in daemon.get(f"/jobs/{job}/items", format="xls").problem(400)
    site["/"] = "1 / 0"
    failed = daemon.post("/parse", {"spider": "given", "url": site.url, "format": "csv"})
    assert "ZeroDivisionError" in failed.problem(500)


def test_the_example_in_the_docs_is_what_comes_out(export):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.S))
    for format in ("csv", "xml"):
        data = export(blocks["python"], f"a.{format}")
        assert data.decode().splitlines() == blocks[format].splitlines()


@pytest.mark.parametrize(("others", "status"), [([], 0), (["-o", "all.jsonl"], 1)])
def test_a_reader_that_leaves_is_a_failure_if_it_cuts_a_file_short(project, shop, others, status):
    project.write("chain.py", ENDLESS)
    with project.start("crawl", "chain", "-o", "-", *others) as process:
        process.stdout.readline()
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == status, stderr
