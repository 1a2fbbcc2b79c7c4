"""JMESPath gives parsel's answers."""

import json

import netweir
import parsel
import pytest

DATA = json.dumps(
    {
        "z": 10**30 + 1,
        "books": [{"title": "Dune 2", "tags": ["a", None], "n": 0}, {"title": "Emma", "n": 1.5}],
        "inner": '{"a": [1, 2]}',
        "no": False,
    }
)

QUERIES = """
    @; *; z; no; none; none.a; "books"[0].tags; books[-1].title; books[9]; z[0]; z[1:]; z[*]; z.*
    books[::-1].title; books[1:].n; books[].tags[]; books[*].tags; books[].*; books[0].* | [1]
    books[?n > `1`].{t: title, a: n}; books[?n].title; books[?n == `false`]; books[?n != `0`].n
    books[?title < 'E'].n; books[?tags >= `1`]; books[?!tags].n; books[?n <= `0` && tags].title
    no || z; no && z; [z, none, `"a"`]; none.[a]; none.{a: a}; books[].[title, n]
    keys(@); values(books[1]); length(inner); abs(`-2`); avg(books[].n); avg(`[]`); sum(books[].n)
    ceil(books[1].n); floor(books[1].n); contains(inner, '1'); contains(books[0].tags, 'b')
    starts_with(inner, '{'); ends_with(inner, '{'); join('+', books[].title); map(&tags, books)
    max(books[].n); min(books[].title); max(`[]`); max_by(books, &n).n; min_by(books, &title).n
    merge(books[0], books[1]); not_null(none, no); reverse(inner); sort(books[].title)
    reverse(sort_by(books, &n))[].n; to_array(z); to_number('1.5'); to_number('x'); to_number(no)
    to_string(books[0]); to_string(inner); [type(z), type(no), type(none), type(books), type(@)]
"""


def page(body):
    return netweir.Page("http://shop.test/", body=body)


@pytest.mark.parametrize(
    "query",
    [query.strip() for line in QUERIES.strip().splitlines() for query in line.split(";")],
)
def test_the_answers_are_parsels(query):
    ours, theirs = page(DATA).jmespath(query), parsel.Selector(DATA).jmespath(query)
    assert repr(ours.getall()) == repr(theirs.getall())
    assert ours.get("default") == theirs.get("default")
    assert [each.get() for each in ours[1:]] == [each.get() for each in theirs[1:]]


def test_queries_nest_and_take_regular_expressions():
    books = page(DATA).jmespath("books")
    assert [book.jmespath("title").get() for book in books] == ["Dune 2", "Emma"]
    assert books.jmespath("title").re_first(r"\d") == "2"
    assert page(DATA).jmespath("inner").jmespath("a").getall() == [1, 2]


@pytest.mark.parametrize("query", ["script", "script::text", "p::attr(data-x)"])
def test_a_selection_is_read_as_json(query):
    found = page("""<script>{"a": "<b>"}</script><p data-x='{"a": "<b>"}'>""").css(query)
    assert found.jmespath("a").getall() == found[0].jmespath("a").getall() == ["<b>"]


def test_what_is_not_json_gives_nothing_and_a_bad_query_is_an_error():
    assert page("<p>").jmespath("length(a)") == page("").jmespath("a") == []
    with pytest.raises(ValueError, match="bad JMESPath"):
        page("<p>").jmespath("a[")
    with pytest.raises(ValueError, match=r"length\(\) takes .* not \(number\)"):
        page(DATA).jmespath("length(z)")


@pytest.mark.parametrize(
    "value",
    [
        *(
            "0",
            "-0",
            "-0.0",
            "0.0",
            "-7",
            "1.0",
            "1E2",
            "0.1",
            "5e-324",
            "1e400",
            "1e-400",
            "-1e-400",
        ),
        *(str(sign * 2**bits + by) for sign in (1, -1) for bits in (63, 64) for by in (-1, 0, 1)),
        *(
            "2.2250738585072011e-308",
            "9007199254740993.0",
            "NaN",
            "-Infinity",
            "[true, false, null]",
        ),
        *(
            r'"é\u00e9\n\u0000"',
            r'"\ud83d\ude00"',
            r'"\ud83d"',
            r'{"\udc00": 1}',
            "[" * 200 + "]" * 200,
        ),
        *(
            r'[{"b": 1, "a": {"b": 2}, "\u0062": 3}, {"a": {}, "": []}]',
            "01",
            "[1,]",
            '"\t"',
            "1} 2",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_json_is_read_as_python_reads_it(value):
    text = f' {{"v": {value}}}\n'
    page = netweir.Page(
        "http://shop.test/", body=text.encode(), headers={"content-type": "application/json"}
    )
    try:
        expected = json.loads(text)
    except json.JSONDecodeError as error:
        with pytest.raises(json.JSONDecodeError) as raised:
            page.json()
        assert str(raised.value) == str(error)
        assert page.jmespath("@").get() is None
    else:
        assert repr(page.json()) == repr(page.jmespath("@").get()) == repr(expected)
