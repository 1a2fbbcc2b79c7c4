"""Queries give parsel's answers, wherever lxml and a browser build the same tree."""

import itertools
import random
from pathlib import Path

import netweir
import parsel
import pytest

HTML = """<html lang="en-GB"><head><title>Tea &amp; cake</title><meta name="robots" content="all">
<script>if (a < b && c) go("</p>")</script></head><body>
<div id="main" class="page  wide
dark"><h1 title='say "hi"'>Menu <small>of 3</small> things</h1><!-- note -->
<ul id="1st" class="list"><li class="item first" data-n="1"><a href="/a b?x=1&amp;y=é" rel="next">A
</a></li><li class="item" data-n="2.5"><a href="/b" hreflang="en-US">B<b>old</b></a> tail</li>
<li class="item s&#97;le" data-n="-3"><a name="c">C</a><ul><li>C1</li><li lang="fr">C2</li></ul>
</li><li class="items" data-n="x" title="">  spaced   out&nbsp;</li></ul>
<p>one<br>two<img src="i.png" alt="it's &quot;x&quot; &lt;">three</p><p></p><p> </p><span>s</span>
<table><thead><tr><th>Key</th><th>Value</th></tr></thead><tbody><tr><th>UPC</th><td>12</td>
<td>7</td></tr><tr><th>Tax</th><td>0.5</td></tr></tbody></table>
<form><input type="checkbox" checked name="a"><input TYPE="Text" name="b" disabled value="">
<fieldset disabled><legend><input name="c"></legend><input name="d"></fieldset>
<select><option>x</option><option selected>y</option></select></form>
<svg viewBox="0 0 1 1"><linearGradient id="g"></linearGradient><a xlink:href="#g">v</a></svg>
<my-card data-id="7"><noscript><img src="n.png"></noscript></my-card></div></body></html>"""

CSS = r"""
* ; html ; LI ; my-card ; svg a ; lineargradient ; noscript img ; #main ; #1st ; .item ; .sale
.wide.dark ; .ite ; li.item.first ; [title] ; [TYPE] ; [title=""] ; [data-n="2.5"] ; [type=text]
[type=text i] ; [class~=item] ; [class~=""] ; [hreflang|=en] ; [href^="/a"] ; [href$="é"]
[href*="1&y"] ; [href*=""] ; li[data-n!="1"] ; li[title!=""] ; li[ data-n != x ] ; [checked=checked]
[xlink\:href] ; [class*="page  wide"] ; ul li ; ul > li ; ul ul li ; div * ; li + li ; h1 ~ p
p + p + p ; li > * ; th + td ; a, h1, a ; li a::text, h1::text ; ::text ; *::text ; h1::text
h1 ::text ; h1 *::text ; h1 > ::text ; ul li::text ; li *.item::text ; a::attr(href)
::attr(id) ; li ::attr(class) ; a::attr("xlink:href") ; input::attr(checked) ; input::attr(value)
li:first-child ; li:last-child ; :only-child ; li:nth-child(2) ; li:nth-child(odd)
li:nth-child(2n) ; li:nth-child(-n+2) ; li:nth-child(n+3) ; li:nth-child(3n-1) ; li:nth-child(0)
li:nth-last-child(2) ; p:nth-of-type(2) ; td:nth-last-of-type(1) ; p:first-of-type
td:last-of-type ; td:only-of-type ; :root ; :empty ; :scope ; :scope > body ; :scope > a
:scope li ; li:not(.first) ; li:not([title]):not(:first-child) ; li:not(ul ul li) ; :not(*)
li:not(li + li) ; li:not(.first ~ li) ; a:not(li > a) ; :is(h1, span, .sale) ; li:where(.first)
:matches(b) ; li:has(b) ; li:has(> a) ; ul:has(> li > ul) ; h1:has(+ ul) ; p:has(~ span)
li:has(b, ul) ; li:contains("Bold") ; th:contains(UPC) + td ; li:lang(fr) ; b:lang(en) ; :link
:checked ; :disabled ; :enabled ; a:hover ; *|li ; tbody > tr ; table > tr
"""

XPATH = r"""
. ; .. ; / ; /* ; /html/head/title ; body ; * ; ./* ; node() ; text() ; @* ; //@* ; //node()
//text() ; //comment() ; .//a ; //li/.. ; //li[1] ; //li[last()] ; (//li)[1] ; (//li)[last()]
//li[position() < 3] ; //li[position() mod 2 = 0] ; //li[2][a] ; //li[a][3] ; //li[1.5] ; //li[0]
//li[last() - 1] ; //li[position() = last()] ; //*[3] ; //text()[2] ; //ul//li[1] ; (//li/a)[2]/b
//b/ancestor::* ; //b/ancestor::*[2] ; //li/ancestor-or-self::*[1] ; //li/ancestor::ul
//ul/descendant::*[2] ; //li/descendant-or-self::li ; //h1/following::*[1] ; //td/following::th
//td/preceding::*[1] ; //b/preceding::text() ; //b/preceding::*[last()] ; //li/self::*[@title]
//li/following-sibling::li ; //li/following-sibling::*[1] ; //li/preceding-sibling::li[1]
//li/preceding-sibling::node() ; //li/preceding-sibling::*[last()] ; //a/parent::li
//@href/.. ; //@rel/ancestor::*[2] ; //@id/self::node() ; //@id/self::* ; //@rel/preceding::h1
//@id/following-sibling::* ; //a/@*[2] ; //a/@*[name() = 'rel'] ; //a/attribute::node()
//h1/namespace::* ; //a | //h1 | //a/@href ; (//td | //th)[3] ; //li[a | ul] ; //*[not(*)]
//th[.='UPC']/following-sibling::td/text() ; //li[@data-n > 1] ; //li[1 > @data-n]
//li[@data-n = 2.5] ; //li[@data-n != 1] ; //li[@title = ''] ; //li[@title != 'x']
//li[contains(@title, '')] ; //li[contains(@class, 'sale')] ; //a[starts-with(@href, '/b')]
//li[a = 'Bold'] ; //li[text() = ' tail'] ; //li[.//b or @title] ; //li[a and not(ul)]
//td[. = //td[2]] ; //li[@data-n < //td] ; //li[count(*) = 2] ; //*[@id = 'g'] ; //svg/@viewbox
//td = 7 ; //td != 7 ; //td = //th ; //td != //td ; //h1 != //h1 ; //td > //td ; //td <= //li
//no = //no ; //no != 1 ; //no = false() ; true() = //td ; 1 = '1.0' ; '1' = '1.0' ; 'a' < 'b'
true() > false() ; 2 = true() ; 1 < 2 < 3 ; 1 = 2 = 0 ; 1 + 2 * 3 - 4 ; 7 div 2 ; -7 mod 3 ; 1 - -1
--'2' ; -0 ; 1 div 0 ; -1 div 0 ; 0 div 0 ; 1 div 3 ; .5 ; 5. ; 1e3 ; 1e21 ; 0.00001 ; 2*3 ; *[1]*2
div div div ; count(//li) ; count(/) ; count(//li/..) ; sum(//td) ; sum(//no) ; sum(//li/@data-n)
floor(-1.5) ; ceiling(1.2) ; round(2.5) ; round(-2.5) ; round(-0.2) ; round(0 div 0) ; number()
number(' 12 ') ; number('') ; number('+1') ; number('-.5') ; number('1e2') ; number('inf')
number(true()) ; number(//td) ; string() ; string(//li) ; string(//no) ; string(1 = 1) ; string(12)
string(1 div 3) ; string(0.1 + 0.2) ; string(-0) ; string(1 div 0) ; string(0 div 0) ; string(-2.50)
string(1234567890123) ; string(0.000001) ; string(123456789.123456789) ; string(0.00123) ; string(/)
boolean(//no) ; boolean('0') ; boolean(0 div 0) ; not('') ; concat('a', 1, //th, true())
contains('abc', '') ; starts-with('abc', 'b') ; substring('12345', 2) ; substring('12345', 1.5, 2.6)
substring('12345', 0, 3) ; substring('12345', 0 div 0, 3) ; substring('12345', -42, 1 div 0)
substring('12345', -1 div 0, 1 div 0) ; substring('héé', 2, 1) ; substring-before('a-b-c', '-')
substring-after('a-b-c', '-') ; substring-after('abc', '') ; substring-before('abc', 'x')
string-length('héé') ; //a[string-length() = 1] ; normalize-space(//li[@title]) ; normalize-space()
translate('--aaa--', 'abc-a', 'ABC') ; name() ; name(//a/@*) ; local-name(//my-card) ; name(//no)
name(//comment()) ; namespace-uri(//svg) ; id('main g') ; id(//ul/@id)/li[1] ; id('no')
id('g main g') ; id(//@id) ; normalize-space('a') ; normalize-space('a  b') ; normalize-space('a ')
normalize-space(' a') ; normalize-space('a b') ; normalize-space(//a) ; (//li)[2][a] ; (@*)[last()]
//*[has-class('item')] ; //*[has-class('wide', 'dark')] ; //*[has-class(concat('sa', 'le'))]
//a[re:test(@href, '^/\w$')] ; //a[re:test(., 'bOLD', 'i')] ; //li[re:test(., string(a))]
re:replace(//h1, '(\d)', '', '<\1>') ; re:replace('aXbx', 'x', 'gi', '') ; //a[re:match(., 'B')]
string(re:match(//h1, '\d')) ; count(re:match(//h1, '\w+', 'g')) ; set:difference(//li, //li[a])
set:intersection(//li, //*[@title]) ; set:distinct(//li/@class | //p) ; set:has-same-node(//a, //b)
set:leading(//li, //li[@title]) ; set:trailing(//li, //li[2]) ; set:leading(//li, //h1)
"""

XML = """<?xml version="1.0"?><?style a="1"?>
<feed xmlns="urn:atom" xmlns:m="urn:media" xml:lang="en"><!-- c --><title>A &amp; B&#233;</title>
<entry id="x&#10;y\tz" m:id="1">
<m:thumb url='a"b'/><Body><![CDATA[<p>&amp;</p>]]> more</Body></entry>
<entry><pic:thumb xmlns:pic="urn:media" pic:id="2"></pic:thumb>
<plain xmlns=""><link>u</link></plain>
<?go now?></entry></feed>"""

XML_XPATH = """
. ; //* ; //entry ; //a:entry ; //a:* ; //x:thumb ; //x:* ; //@x:id ; //@x:* ; //@id ; //@*
//text()
//link ; //a:Body ; //a:body ; //thumb/@url ; //*[@id = '1'] ; //comment() ; //@xml:lang
//processing-instruction() ; //processing-instruction('go') ; string(//processing-instruction())
name(//processing-instruction()) ; name(/*/*[2]/*) ; local-name(/*/*[2]/*) ; name(/*/*[2]/@*)
namespace-uri(/*/*[2]/@*) ; count(//*[lang('EN')]) ; count(/*/namespace::*) ; /*/namespace::m
"""
NAMESPACES = {"a": "urn:atom", "x": "urn:media"}


def table(text):
    return [query for line in text.strip().splitlines() for query in line.split(" ; ")]


def assert_same(ours, theirs):
    assert ours.getall() == theirs.getall()
    assert ours.get() == theirs.get()


@pytest.fixture(scope="module")
def pair():
    return netweir.parse(HTML), parsel.Selector(HTML)


@pytest.mark.parametrize("query", table(CSS))
def test_css_agrees_from_the_root_and_from_inner_nodes(pair, query):
    ours, theirs = pair
    assert_same(ours.css(query), theirs.css(query))
    assert_same(ours.css("li, tr").css(query), theirs.css("li, tr").css(query))


@pytest.mark.parametrize("query", table(XPATH))
def test_xpath_agrees_from_the_root_and_from_inner_nodes(pair, query):
    ours, theirs = pair
    assert_same(ours.xpath(query), theirs.xpath(query))
    assert_same(ours.css("li").xpath(query), theirs.css("li").xpath(query))


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("query", table(XML_XPATH))
def test_xpath_agrees_on_xml_with_and_without_namespaces(query, plain):
    both = netweir.parse(XML, type="xml"), parsel.Selector(XML, type="xml")
    if plain:
        for selector in both:
            selector.remove_namespaces()
    assert_same(*(selector.xpath(query, namespaces=NAMESPACES) for selector in both))


@pytest.mark.parametrize("query", table("a|entry > * ; *|thumb ; x|* ; [x|id] ; [*|id='2'] ; link"))
def test_css_agrees_on_xml(query):
    both = netweir.parse(XML, type="xml"), parsel.Selector(XML, type="xml")
    for selector in both:
        for prefix, uri in NAMESPACES.items():
            selector.register_namespace(prefix, uri)
    assert_same(*(selector.css(query) for selector in both))
    assert [each.attrib for each in both[0].css(query)] == [e.attrib for e in both[1].css(query)]


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(
    "regex",
    [r"\d+", r"(\w)(\d)?", r"(?P<extract>\d)(x)?", r"(?P<extract>x)?\d", r".+", "22", "none"],
)
def test_re_agrees(regex, replace):
    html = (
        "<p>a1 &amp;amp; &amp;lt;&amp;gt; &amp;#65;&amp;#x80; &amp;no; &amp;copy &amp; b</p><p>22"
    )
    ours, theirs = netweir.parse(html).css("p::text"), parsel.Selector(html).css("p::text")
    assert ours.re(regex, replace) == theirs.re(regex, replace)
    assert ours[0].re(regex, replace) == theirs[0].re(regex, replace)
    assert ours.re_first(regex, "-", replace) == theirs.re_first(regex, "-", replace)


AXES = """ancestor ancestor-or-self child child descendant descendant descendant-or-self following
following-sibling parent preceding preceding-sibling self"""


def random_tree(rng, size):
    text, open_ = "", []
    for number in range(size):
        while open_ and rng.random() < 0.5:
            text += f"</{open_.pop()}>" + rng.choice(["", f"t{number}"])
        open_.append(rng.choice("abc"))
        text += f'<{open_[-1]} n="{number}" k="{rng.randrange(3)}">' + rng.choice(["", "x"])
    return f"<r>{text}{''.join(f'</{name}>' for name in reversed(open_))}</r>"


def random_path(rng, depth=0):
    steps = []
    for _ in range(rng.randint(1, 3 - depth)):
        step = f"{rng.choice(AXES.split())}::{rng.choice(['a', 'b', '*', '*', 'node()', 'text()'])}"
        while rng.random() < 0.4:
            tests = ["1", "2", "last()", "position() < 3", "@k = 1", "@k = '2'"]
            tests += ["position() > 1", "position() > 1 and position() <= 3", "last() - 1"]
            tests += ["position() > last() - 2", "position() = last()", "position() < last() - 1"]
            if depth == 0:
                inner = random_path(rng, 1)
                tests += [inner, f"not({inner})", f"count({inner}) = 1", f"{inner}/@k = 0"]
            step += f"[{rng.choice(tests)}]"
        steps.append(step)
    return "/".join(steps)


@pytest.mark.parametrize("seed", range(6))
def test_random_paths_agree_before_and_after_drops(seed):
    rng = random.Random(seed)
    xml = random_tree(rng, 60)
    both = netweir.parse(xml, type="xml"), parsel.Selector(xml, type="xml")
    for _ in range(3):
        for _ in range(60):
            query = rng.choice(["//", "//a/", "*/", "//@n/../"]) + random_path(rng)
            ours, theirs = (selector.xpath(query) for selector in both)
            assert (ours.get(), ours.getall()) == (theirs.get(), theirs.getall()), query
        dropped = f"//*[@n mod 11 = {rng.randrange(11)}]"
        for selector in both:
            selector.xpath(dropped).drop()


def wide_trees(rng):
    """Wide enough for steps to be indexed, and values to be looked up."""
    xml = f"<r>{''.join(random_tree(rng, rng.randint(1, 4))[3:-4] for _ in range(60))}</r>"
    return netweir.parse(xml, type="xml"), parsel.Selector(xml, type="xml")


BACKWARDS = table("""
preceding-sibling::a ; preceding::*/@n ; preceding::*/c/text() ; ../preceding-sibling::*/b ; ../*/a
preceding-sibling::*/following::b/@n ; ancestor::*/preceding::a ; preceding-sibling::*[2]/*
""")


@pytest.mark.parametrize("seed", range(3))
def test_a_query_from_every_node_agrees_though_its_indexes_are_kept(seed):
    rng = random.Random(seed)
    both = wide_trees(rng)
    nodes = [selector.xpath("//*[@k = 1]") for selector in both]
    queries = [f"({random_path(rng)})[position() < 4]" for _ in range(12)]
    queries += ["count(../*)", "count(../*/*)", "count(preceding::a[@k = $k])", "../a[last()]/@n"]
    queries += ["count(preceding::*)", "count(preceding::node())", "preceding::*[last()]/@n"]
    for _ in range(2):
        for query in queries:
            ours, theirs = (
                [node.xpath(query, k=at % 3).getall()[:1] for at, node in enumerate(own)]
                for own in nodes
            )
            assert ours == theirs, query
        for query in [*(random_path(rng) for _ in range(12)), *BACKWARDS]:
            ours, theirs = ([node.xpath(query).get() for node in own] for own in nodes)
            assert ours == theirs, query
        for query in ":nth-child(2n)", "a:nth-last-of-type(3n)", ":scope ~ a", ":scope > *":
            ours, theirs = ([node.css(query).get() for node in own] for own in nodes)
            assert ours == theirs, query
        for selector in both:
            selector.xpath("/r/*[@k = 2][not(.//*[@k = 1])]").drop()


FROM_THE_END = table("""
last() ; last() - 1 ; last() - 1.5 ; last() - $n ; last() - 500 ; last() - 1 - 1 ; last() - @k
position() = last() - 2 ; position() > last() - 3 ; position() >= last() - 2.5 ; last() - $text
position() > last() ; position() >= last() - 3][2 ; position() > last() - 4][@k = 1][last() ; 2
""")


@pytest.mark.parametrize("axis", sorted(set(AXES.split())))
def test_positions_from_the_end_agree_in_a_step_and_after_brackets(axis):
    both = wide_trees(random.Random(7))
    nodes = [selector.xpath("//*[@k = 1]") for selector in both]
    shapes = "{}::*[{}]/@n", "({}::*)[{}]/@n", "({}::a[@k > 0])[{}]/@n", "({}::*[2])[{}]/@n"
    for shape, test in itertools.product(shapes, FROM_THE_END):
        query, values = shape.format(axis, test), {"n": 2, "text": "1"}
        ours, theirs = ([it.xpath(query, **values).getall() for it in own] for own in nodes)
        assert ours == theirs, query
        # Within one run, steps are indexed even if they have variables.
        query = f"//*[preceding::none or sum({query}) mod 2 = 1]/@n"
        ours, theirs = (it.xpath(query, **values).getall() for it in both)
        assert ours == theirs, query


@pytest.mark.parametrize("axis", sorted(set(AXES.split())))
def test_comparisons_with_many_nodes_agree(axis):
    both = wide_trees(random.Random(5))
    tests = [f". = {axis}::*", f"{axis}::a = node()", f"not(. = {axis}::b[@k = 1])", ". = //c"]
    for sign in "<", "<=", ">", ">=":
        tests += [f"@k {sign} {axis}::*/@k", f"{axis}::a[@k > 0]/*/@n {sign} .//@n"]
        tests += [f"@n {sign} {axis}::*[3]/@k", f"{axis}::*/@k {sign} {axis}::b/@k"]
    for test in *tests, f"string(@k) = {axis}::*/@n", f"*/@k = {axis}::*/*[@k = //a/@k][1]/@n":
        ours, theirs = (it.xpath(f"//*[{test}]").getall() for it in both)
        assert ours == theirs, test


@pytest.mark.parametrize(
    "many", ["//a/@n", "(//b)[position() < 9]/@n", "../*/@n", "../../b/@k", ".."]
)
def test_tests_of_what_many_nodes_share_agree(many):
    both = wide_trees(random.Random(6))
    sides = itertools.product(
        ["@n", "*/@k", "string(@n)", "2", "true()", "."], ["<", "<=", ">", ">="]
    )
    tests = [
        test for one, sign in sides for test in (f"{one} {sign} {many}", f"{many} {sign} {one}")
    ]
    for test in *tests, *(f"contains({many}, {part})" for part in ("'1'", "'x'", "'no'", "@k")):
        ours, theirs = (it.xpath(f"//*[{test}]/@n").getall() for it in both)
        assert ours == theirs, test


KEYED = table("""
#k{0} ; .k{0} ; b.k{0}.k1 ; [class='k{0} k1'] ; [id=K{0} i] ; [class^=k{0}] ; div > .k{0} ; [id='']
//*[@id = 'k{0}'] ; //b[@class = 'k{0}'][2] ; //*[@id = $key] ; //*[@n = $number] ; id('k{0} k2')
//*[@class and @id = $key] ; //*[@id = $key or @n = 1] ; //*[@n = 7]/following::*[@id = $key][1]
//*[id(@class)/@n = {0}]
""")


def test_searches_by_attribute_agree_once_the_page_has_indexed_it():
    rng, more = random.Random(1), ["", " k1", " "]
    rows = (
        f"<{tag} n={n} ID='&#107;{rng.randrange(40)}' class='k{n % 9}{rng.choice(more)}'>"
        f"<i class=k{n % 5}>x</i></{tag}>"
        for n, tag in enumerate(rng.choices(["b", "div"], k=150))
    )
    html = f"<body><div>{''.join(rows)}</div></body>"
    both = netweir.parse(html), parsel.Selector(html)
    for _ in range(2):
        for number, shape in itertools.product(range(42), KEYED):
            query, values = shape.format(number), {"key": f"k{number}", "number": number}
            is_xpath = query.startswith(("/", "id("))
            assert_same(*(it.xpath(query, **values) if is_xpath else it.css(query) for it in both))
        for selector in both:
            selector.css("i.k3").drop()


def test_searches_by_attribute_agree_after_namespaces_are_removed():
    rows = "".join(f"<e {'p:' * (n % 2)}k='{n // 2}'/>" for n in range(200))
    xml = f"<r xmlns:p='urn:p'>{rows}</r>"
    both = netweir.parse(xml, type="xml"), parsel.Selector(xml, type="xml")
    for _ in range(2):
        for n in range(100):
            assert len({len(it.xpath(f"//e[@k = '{n}']")) for it in both}) == 1
        for selector in both:
            selector.remove_namespaces()


# Nothing here depends on `tbody`, or on where a paragraph with a block inside it ends.
REAL_CSS = table("""
title::text ; a::attr(href) ; h1 ; h2 ::text ; link[rel=next]::attr(href) ; dt code::text
li > a ; td:nth-child(2) code ; a.reference.internal::attr(href) ; [id]::attr(id) ; th::text
""")
REAL_XPATH = table("""
//meta/@content ; count(//a) ; translate(normalize-space(//body), ' ', '')
//dt/following-sibling::dd[1]//code/text()
//table/tr/td[1]//a/@href ; //a[contains(@href, '#')][last()]/@href ; //h2/preceding::a[1]
""")


@pytest.mark.parametrize("folder", ["python3.11/html/library", "postgresql-doc-15/html"])
def test_real_pages_agree(folder):
    pages = sorted(Path("/usr/share/doc", folder).glob("*.html"))[::30]
    if not pages:
        pytest.skip(f"/usr/share/doc/{folder} is not installed")
    for page in pages:
        text = page.read_text()
        ours, theirs = netweir.parse(text), parsel.Selector(text, type="html")
        for query in REAL_CSS:
            assert ours.css(query).getall() == theirs.css(query).getall(), (page, query)
        for query in REAL_XPATH:
            assert ours.xpath(query).getall() == theirs.xpath(query).getall(), (page, query)
