"""The selector classes, bad queries, and pages that are odd or huge."""

import doctest
import re
from pathlib import Path

import netweir
import pytest

LIST = '<ul><li id="a">1</li><li id="b">2 <i>x</i> y</li><li>3</li></ul>'


def test_the_manual_s_examples_are_true():
    text = (Path(__file__).parent.parent / "docs/selectors.md").read_text().replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, "selectors.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


def test_results_work_as_a_list():
    page = netweir.parse(LIST)
    items = page.css("li::text")
    assert len(items) == 4
    assert [item.get() for item in items] == ["1", "2 ", " y", "3"]
    assert items[-1].get() == "3"
    assert items[1:3].getall() == ["2 ", " y"]
    assert [item.get() for item in reversed(items)] == ["3", " y", "2 ", "1"]
    assert items[0] in items
    assert items.index(items[2]) == 2
    assert (items[:1] + page.css("i::text")).getall() == ["1", "x"]
    plain = [items[3]]
    assert plain + items[:1] == [items[3], items[0]]
    with pytest.raises(IndexError):
        items[4]

    assert items.pop(0).get() == "1"
    del items[0]
    items += page.css("i::text")
    items.append(items[0])
    assert items.getall() == [" y", "3", "x", " y"]
    assert items.get() == " y"


def test_no_result_is_false_and_gives_defaults():
    nothing = netweir.parse(LIST).css("table")
    assert not nothing
    assert nothing.get() is None
    assert nothing.get("-") == nothing.extract_first(default="-") == "-"
    assert nothing.re_first(r"\d", default="-") == "-"
    assert nothing.attrib == {}
    assert nothing == nothing.extract() == nothing.css("a").getall() == []


def test_a_selector_shows_its_query_and_its_data():
    page = netweir.parse(LIST)
    assert str(page.css("i")[0]) == page.css("i")[0].extract() == "<i>x</i>"
    assert repr(page.css("i::text")) == "[<Selector query='i::text' data='x'>]"
    assert repr(page) == "<Selector query=None data='<html><head></head><body><ul><li id=\"...'>"
    assert page.css("li").attrib == {"id": "a"}
    assert not page.xpath("string(//table)")[0]


def test_a_string_selects_only_itself():
    text = netweir.parse(LIST).css("i::text")
    assert text.xpath(".").getall() == ["x"]
    assert text.xpath("..").getall() == text.css("*").getall() == []


def test_variables_keep_their_type_and_are_never_read_as_xpath():
    page = netweir.parse(LIST)
    assert page.xpath("//li[$n]/@id", n=2).getall() == ["b"]
    assert page.xpath("//li[$n]/@id", n="2").getall() == ["a", "b"]
    assert page.xpath("//li[$n]", n=False).getall() == []
    assert page.xpath("//li[@id = $id]", id="a' or '1").getall() == []
    assert page.css("li").xpath("@id[. = $id]", id="b").getall() == ["b"]


def test_compiled_patterns_keep_their_flags():
    assert netweir.parse(LIST).css("i::text").re(re.compile("X", re.IGNORECASE)) == ["x"]


def test_drop_joins_the_text_around_and_leaves_earlier_results_alone():
    page = netweir.parse(LIST)
    texts, italics, item = page.css("#b::text"), page.css("i"), page.css("#b")[0]
    page.css("i").drop()
    assert page.css("#b::text").getall() == ["2  y"]
    assert item.get() == '<li id="b">2  y</li>'
    assert page.css("i").getall() == []
    assert texts.getall() == ["2 ", " y"]
    assert italics.getall() == ["<i>x</i>"]
    assert italics.css("::text").get() == "x"
    assert italics.xpath("..").getall() == []


@pytest.mark.parametrize(
    ("query", "cause"), [("html", "no parent"), ("i::text", "only an element")]
)
def test_only_an_inner_element_can_be_dropped(query, cause):
    with pytest.raises(ValueError, match=cause):
        netweir.parse(LIST).css(query).drop()


@pytest.mark.parametrize(
    ("method", "query", "message"),
    [
        ("css", "", "at its end: expected a name"),
        ("css", "div > p:foo a", "at character 8: there is no pseudo-class `:foo`"),
        ("css", "a:text", "at character 2: write `::text`"),
        ("css", "a::href", "at character 2: there is no pseudo-element `::href`"),
        ("css", "a::attr()", "at character 2: attr() takes one word"),
        ("css", "div >", "at character 5: expected a selector after the combinator"),
        ("css", "p a[href", "at character 4: the `[` is never closed"),
        ("css", "a[href=/x]", "at character 2: an attribute's value must be"),
        ("css", "//a", "at character 1: expected a name"),
        ("css", ".a:first-of-type", "needs an element name"),
        ("css", "x|a", "the prefix `x` is not defined"),
        ("css", ":not(" * 5000, "nests more than 16 levels"),
        ("xpath", "", "at its end: expected a name"),
        ("xpath", "//a[\n@b", "`//a[\\n@b` at its end: expected `]`"),
        ("xpath", "//é[@b='c]", "at character 8: this string has no closing quote"),
        ("xpath", "//a b", "at character 5: expected an operator"),
        ("xpath", "//a[ends-with(., 'x')]", "at character 5: there is no function ends-with()"),
        ("xpath", "//a/string()", "at character 5: string() cannot be a step"),
        ("xpath", "//a/next::b", "there is no axis `next`"),
        ("xpath", "contains('a')", "contains() takes 2 arguments, not 1"),
        ("xpath", "count('a')", "at character 7: count() needs nodes"),
        ("xpath", "'a'/b", "`/` needs nodes"),
        ("xpath", "//no[$x]", "$x has no value"),
        ("xpath", "//x:a", "the prefix `x` is not defined"),
        ("xpath", "//a[re:test(., '(')]", "this group is never closed"),
        ("xpath", "//li[re:test(., concat('(', .))]", "this group is never closed"),
        ("xpath", "(" * 5000, "nests more than 40 levels"),
        ("xpath", "1=" * 5000 + "1", "nests more than 40 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_query_is_one_line_with_its_place_and_cause(method, query, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        getattr(netweir.parse(LIST), method)(query)
    assert "\n" not in str(caught.value)
    assert len(str(caught.value)) < 400


def test_bad_arguments_name_themselves():
    with pytest.raises(ValueError, match='not "json"'):
        netweir.parse("{}", type="json")
    with pytest.raises(ValueError, match=r"\$x must be a string, a number or a bool, not list"):
        netweir.parse(LIST).xpath("$x", x=[])


PATTERNS = r"""
a$ a\Z ^b (?m)^b$ a{,2}b a{ x{a} {} [[a] []a] [^]a] [a&&b] [a\-z] [\w-] [\b] \101 \0 \<a
(?P<n>a)(?P=n)\1 (a)?(?(1)a|b) (?i)A(?-i:b) (?s)a.b a.b a(?#c)+b (?a)^\w+$ ^\w+$ ^\s$ ^\d$ \bb
(?a)é\b (?<=a)b (?<!a)b a(?!b) a++a (?>a+)b \x41\u0042? [^\W\d]b ~#&
"""


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("pattern", [*PATTERNS.split(), "(?x) a \\  b # c", "a b"])
def test_patterns_in_xpath_mean_what_they_mean_to_python(pattern):
    page = netweir.parse(LIST)
    texts = ["", "a", "a\n", "a\n\n", "a\nb", "aab", "aaa", "Ab", "AB", "a b", "a{", "x{a}", "{}"]
    texts += ["[", "]", "&", "-", "\b", "\0", "<a", "é", "e\u0301", "²", "٣", "\x1c", "b", "~#&"]
    try:
        compiled = re.compile(pattern)
    except re.error:
        pytest.skip("this Python's `re` is older than the syntax")
    found = [t for t in texts if page.xpath("re:test($t, $p)", t=t, p=pattern).get() == "1"]
    assert found == [text for text in texts if compiled.search(text)]


def test_nothing_is_lost_after_a_nul_or_a_bare_less_than():
    page = netweir.parse("<p>a\x00b</p><p>width (<2cm), 93cm</p>")
    assert page.css("p::text").getall() == ["ab", "width (<2cm), 93cm"]


@pytest.mark.parametrize("before", ["x" * 20_000_000, "<div>" * 300], ids=["long", "deep"])
def test_a_heading_is_found_after_huge_text_or_deep_down(before):
    assert netweir.parse(f"{before}<h1>found</h1>").css("h1::text").get() == "found"


def test_rows_are_found_with_or_without_the_tbody_that_browsers_add():
    page = netweir.parse("<table><tr><td>1<tr><td>2")
    for query in ["//table/tr/td/text()", "//table/tbody/tr/td/text()"]:
        assert page.xpath(query).getall() == ["1", "2"]
    assert page.xpath("//table/tr[2]/td/text()").getall() == ["2"]
    assert page.css("table > tr > td::text").getall() == ["1", "2"]
    assert netweir.parse("<table><tbody><tr><td>1").css("table > tr").getall() == []


@pytest.mark.parametrize("kind", ["html", "xml"])
@pytest.mark.parametrize("text", ['{"h1": "a < b"}', "", "\ud800"])
def test_text_that_is_not_markup_has_no_headings(text, kind):
    assert netweir.parse(text, type=kind).css("h1").getall() == []


def test_broken_xml_keeps_its_content():
    xml = "<r><a>1 < 2 & 3&nbsp;</a></x><b><c>t</b><!x><d k=v/><q:e>u</r"
    page = netweir.parse(xml, type="xml")
    assert page.get() == '<r><a>1 &lt; 2 &amp; 3\xa0</a><b><c>t</c></b><d k="v"/><q:e>u</q:e></r>'


@pytest.mark.parametrize("markup", ["<!-x>", "<![x>", "<?x>", "<!DOCTYPE [>"])
def test_xml_that_is_all_unclosed_markup_is_refused(markup):
    with pytest.raises(ValueError, match="never closed"):
        netweir.parse("<r>" + markup * 20_000, type="xml")


ROWS = 50_000


@pytest.fixture(scope="module")
def wide():
    rows = "".join(f"<dt n={n} class='k k{n}'>k</dt><dd>v</dd>" for n in range(ROWS))
    return netweir.parse(f"<dl><b></b><b></b>{rows}<p>end</p></dl>")


# Done pair by pair, each of these would take many minutes.
@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("//dt/following-sibling::dd[1]", ROWS),
        ("//dt/following-sibling::p[1]", 1),
        ("//dt/following-sibling::dd[last()]", 1),
        ("//dt/following-sibling::*[position() < 3]", 2 * ROWS),
        ("//dd/preceding-sibling::dt", ROWS),
        ("//dd/following::p[1] | //dd/preceding::head[1]", 2),
        ("//dt[following-sibling::h1]", 0),
        ("//dt[count(preceding-sibling::dt) = 7]", 1),
        ("//dt[. = //p]", 0),
        ("//dt[. = (//dd)[last()]]", 0),
        ("//dt/following-sibling::dd[position() > 1][1]", ROWS - 1),
        ("//dt/following-sibling::dd[position() > 1 and position() < 4]", ROWS - 1),
        ("//dd/preceding::dt[last()]", 1),
        ("//dd[count(preceding::dt) = 7]", 1),
        ("//dt[contains(.., 'end')]", ROWS),
        ("//dt[id(.)]", 0),
        ("//dt[not(@n < //dt/@n)]", 1),
        ("//dt[not(../dt/@n < @n)]", 1),
        ("//dt[not(@n < preceding-sibling::dt/@n)]", ROWS),
        ("//dt[not(following-sibling::dt/@n > @n)]", 1),
        ("//dt[not(@n > following::dt/@n)]", ROWS),
        ("//dt/following-sibling::dd[last() - 1]", 1),
        ("//dd/preceding::dt[position() > last() - 3]", 3),
        ("//dd[(preceding-sibling::dt)[last()]/@n = 7]", 1),
        ("//dt[(following-sibling::dt)[2]/@n = 7]", 1),
        ("//dt[../h1]", 0),
        ("//dt[../p]", ROWS),
        ("dd:nth-child(4n)", ROWS // 2),
        ("dt:nth-last-of-type(odd)", ROWS // 2),
        ("dt ~ dd ~ p", 1),
        ("dt:has(~ p)", ROWS),
        ("dd:not(h1 ~ dd)", ROWS),
    ],
)
def test_wide_pages_are_searched_in_one_pass(wide, query, count):
    found = wide.xpath(query) if query.startswith("/") else wide.css(query)
    assert len(found) == count


@pytest.mark.parametrize(
    "path",
    [
        "preceding-sibling::*/@n",
        "preceding::dt/@n",
        "../dt/@n",
        "preceding-sibling::*[last() - 2]/@n",
    ],
)
def test_each_row_of_a_wide_page_finds_the_first_without_the_rest(wide, path):
    assert {row.xpath(path).get() for row in wide.css("dd")} == {"0"}


def test_each_row_of_a_wide_page_can_be_found_by_a_query_of_its_own(wide):
    for n in map(str, range(0, ROWS, 10)):
        assert wide.css(f".k.k{n}::attr(n)").getall() == [n]
        assert wide.xpath("//dt[@n = $n]/@n", n=n).getall() == [n]


def test_deep_pages_are_searched_and_written_without_blowing_up():
    html = "<div>" * 2000 + "x" + "</div>" * 2000
    page = netweir.parse(html)
    assert page.css("div").get() == html
    assert len(page.xpath("//div//div//div//div")) == 1997
    assert page.css("div div div div p").get() is None
    assert page.xpath("//div[.//div[.//div[.//p]]]").get() is None
    assert page.xpath("//div[ancestor::div[ancestor::div[ancestor::p]]]").get() is None


@pytest.mark.parametrize("start", ["", "\0"], ids=["direct", "standard"])
def test_a_tag_can_have_very_many_attributes(start):
    attrs = " ".join(f"a{n}={n}" for n in range(ROWS))
    page = netweir.parse(f"{start}<b {attrs} a0=again>x</b>")
    assert len(page.css("b").attrib) == ROWS
    assert page.xpath("//b/@*").getall() == [str(n) for n in range(ROWS)]


def test_very_many_elements_can_be_dropped_one_by_one():
    page = netweir.parse("<p>" + "a<br>" * ROWS)
    for element in page.css("br"):
        element.drop()
    assert page.css("p::text").getall() == ["a" * ROWS]
