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


def page(body):
    return netweir.Page("http://shop.test/", body=body)


@pytest.mark.parametrize(
    "query",
    ["@", "*", "keys(@)", "z", "no", "none", "books[0].tags", "books[?n > `1`].{t: title, a: n}"],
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
    with pytest.raises(ValueError, match="Invalid jmespath"):
        page("<p>").jmespath("a[")
