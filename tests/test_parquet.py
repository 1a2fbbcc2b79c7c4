"""Items as Parquet, read back by pyarrow."""

import io
import json
import random

import pyarrow
import pyarrow.parquet
import pytest
import test_exports

SPIDER, export = test_exports.SPIDER, test_exports.export


def read(data):
    return pyarrow.parquet.read_table(io.BytesIO(data))


def restored(value, kind):
    """The value with its JSON read, and without the keys that are null."""
    if value is None:
        return None
    if kind == pyarrow.json_():
        return without_nulls(json.loads(value))
    if pyarrow.types.is_list(kind):
        return [restored(one, kind.value_type) for one in value]
    if pyarrow.types.is_struct(kind):
        fields = {field.name: restored(value[field.name], field.type) for field in kind}
        return {name: one for name, one in fields.items() if one is not None}
    return value


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(one) for name, one in value.items() if one is not None}
    return [without_nulls(one) for one in value] if isinstance(value, list) else value


def assert_holds(table, items):
    assert restored(table.to_pylist(), pyarrow.list_(pyarrow.struct(table.schema))) == (
        without_nulls(items)
    )


def test_each_column_has_the_type_that_holds_all_its_values(export):
    deep = json.loads("[" * 20 + "1" + "]" * 20)
    columns = {
        "flag": ([True, None, False], "bool"),
        "whole": ([2**63 - 1, -(2**63), 0], "int64"),
        "price": ([1, 2.5, 1e300], "double"),
        "=text": (["", 'é "\n😀', "null"], "string"),
        "nothing": ([None, None, None], "string"),
        "tags": ([[], ["a", None], None], "list<element: string>"),
        "size": ([{"w": 1}, {}, {"h": [1.5]}], "struct<w: int64, h: list<element: double>>"),
        "mixed": ([5, "5", [5]], None),
        "huge": ([1, 2**63, -(10**40)], None),
        "inexact": ([2**53 + 1, 0.5, None], None),
        "empty": ([{}, None, {}], None),
        "map": ([{str(n): n for n in range(101)}, {}, None], None),
    }
    items = [{name: column[0][n] for name, column in columns.items()} for n in range(3)]
    items.append({"late": deep})
    table = read(export(repr(items), "items.parquet"))
    assert table.column_names == [*columns, "late"]
    for name, (_, kind) in columns.items():
        assert str(table.schema.field(name).type) == (kind or str(pyarrow.json_())), name
    assert_holds(table, items)


def test_random_nested_items_come_back(export):
    rng = random.Random(1)

    def maker(depth):
        kind = rng.randrange(6 if depth < 4 else 3)
        inner = [maker(depth + 1) for _ in range(2)] if kind >= 3 else []
        make = [
            lambda: rng.randrange(-9, 9),
            lambda: rng.choice(["", "a]", '{"', "\\"]),
            lambda: rng.random() < 0.5,
            lambda: [inner[0]() for _ in range(rng.randrange(3))],
            lambda: {
                key: one() for key, one in zip("ab", inner, strict=True) if rng.random() < 0.8
            },
            lambda: [rng.choice(inner)() for _ in range(rng.randrange(3))],
        ][kind]
        return lambda: make() if rng.random() < 0.85 else None

    makers = {f"f{n}": maker(0) for n in range(60)}
    items = [{name: make() for name, make in makers.items()} for _ in range(100)]
    assert_holds(read(export(repr(items), "items.parquet")), items)


def test_many_items_make_several_row_groups_and_the_last_can_change_a_type(export):
    items = "({'n': n if n < 19_999 else 0.5, 'text': f'{n:01000}'} for n in range(20_000))"
    data = export(items, "items.parquet")
    assert pyarrow.parquet.ParquetFile(io.BytesIO(data)).num_row_groups > 1
    assert read(data)["n"].to_pylist() == [*range(19_999), 0.5]


def test_an_empty_or_failed_crawl_gives_a_valid_file_and_spares_a_good_one(export):
    assert read(export(None, "items.parquet", status=1)).num_rows == 0
    good = export("[{1: 'a', '1': 'b'}]", "items.parquet")
    assert read(good).to_pylist() == [{"1": "a", "1_2": "b"}]
    assert export(None, "items.parquet", status=1) == good
    assert export("[{'a': 1}]", "items.parquet", "-o", status=2) == good
    assert read(export("[]", "items.parquet")).num_rows == 0


@pytest.mark.parametrize("items", ["[]", "[{'a': n, 'b': [str(n)]} for n in range(3000)]"])
def test_the_service_gives_the_same_bytes(export, serve, site, items):
    wanted = export(items, "items.parquet")
    daemon = serve(given=SPIDER)
    path = f"/jobs/{daemon.crawl('given')['id']}/items"
    reply = daemon.get(path, format="parquet")
    assert (reply.body, reply.headers["Content-Type"]) == (wanted, "application/vnd.apache.parquet")
    assert daemon.parse("given", f"{site.url}/", format="parquet").body == wanted
    assert "Parquet" in daemon.get(path, format="parquet", follow="true").problem(400)
