"""Items as JSON."""

import json

import netweir
import pytest


@pytest.fixture
def stored(site, tmp_path):
    """The lines stored for the given outputs, and the run's stats."""

    def run(*outputs):
        class Gives(netweir.Spider):
            start_urls = [site.url]

            def parse(self, page):
                yield from outputs

        stats = Gives.run(tmp_path / "items.jsonl", overwrite=True)
        return (tmp_path / "items.jsonl").read_text().split("\n")[:-1], stats

    site["/"] = "page"
    return run


def test_values_become_the_json_that_the_docs_promise(stored):
    import datetime as dt
    import decimal
    import pathlib
    import uuid

    item = {
        "z": decimal.Decimal("1.50"),
        "id": uuid.UUID(int=1),
        "path": pathlib.Path("/a/b"),
        "at": dt.datetime(2027, 1, 2, 3, 4, tzinfo=dt.timezone.utc),
        "on": dt.date(2027, 1, 2),
        "set": {3, 1, 2},
        "odd": (float("nan"), float("-inf"), 1.0, True),
        "bytes": ["é".encode(), b"\xff"],
        "big": 2**80,
        "text": 'line\n"é"\x00',
        "keys": {1: "a", None: "b"},
    }
    (line,), _ = stored(item)
    assert line == (
        '{"z":"1.50","id":"00000000-0000-0000-0000-000000000001","path":"/a/b",'
        '"at":"2027-01-02T03:04:00+00:00","on":"2027-01-02","set":[1,2,3],'
        '"odd":[null,null,1.0,true],"bytes":["é","/w=="],"big":1208925819614629174706176,'
        '"text":"line\\n\\"é\\"\\u0000","keys":{"1":"a","null":"b"}}'
    )


def test_each_kind_of_item_keeps_the_order_of_its_fields(stored):
    import collections
    import dataclasses

    import attrs
    import pydantic

    class Model(pydantic.BaseModel):
        b: int
        a: pydantic.HttpUrl

    url = "http://a.test/"
    moved = collections.OrderedDict(a=url, b=1)
    moved.move_to_end("a")
    data = dataclasses.make_dataclass("Data", ["b", "a"])(1, url)
    lines, _ = stored(data, attrs.make_class("Attrs", ["b", "a"])(1, url), Model(b=1, a=url), moved)
    assert lines == ['{"b":1,"a":"http://a.test/"}'] * 4


def test_a_value_with_no_json_costs_its_item_and_names_its_field(stored):
    loop = []
    loop.append(loop)
    lines, stats = stored({"n": 1}, {"seller": {"logo": object()}}, {"loop": loop}, {"s": "\ud800"})
    assert [list(json.loads(line)) for line in lines] == [["n"], ["s"]]
    errors = stats["error_kinds"]["invalid_item"]
    assert errors["count"] == 2
    assert 'field "seller.logo" holds a value of type object' in errors["example"]["message"]


def test_an_xpath_count_goes_into_an_int():
    class Listing(netweir.Item):
        rows = netweir.xpath("count(//li)", into=int)

    class Priced(netweir.Item):
        price = netweir.css("li::text", into=int)

    page = netweir.Page("http://shop.test/", body="<li>1.000<li>2")
    assert Listing.extract(page) == {"rows": 2}
    with pytest.raises(ValueError, match="not a whole number"):
        Priced.extract(page)
