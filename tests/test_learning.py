"""What is learned from a stored page, tried on other pages with no crawl."""

import netweir
import pytest
from netweir import Mark, Sample

from bench.learning import imitations
from bench.learning.task import sample_of, score

URL = "https://shop.test/books/page.html"


def learn(*samples):
    """A function from a page to its items, less their `url`. A sample is a page and its values."""
    made = [it if isinstance(it, Sample) else Sample(URL, it[1], html=it[0]) for it in samples]
    spider = type("Learner", (netweir.SampleSpider,), {"samples": made})()

    def read(html):
        items = spider.extract(netweir.Page(URL, body=f"<!doctype html>{html}"))
        assert all(item.pop("url") == URL for item in items)
        return items

    return read


def divs(*texts):
    return f"<div id=product>{''.join(f'<div>{text}</div>' for text in texts)}</div>"


def facts(title, **rows):
    cells = "".join(f"<tr><td>{name}</td><td>{value}</td></tr>" for name, value in rows.items())
    return f"<main><h1>{title}</h1><table>{cells}</table></main>"


def test_a_missing_price_is_null_and_the_sku_does_not_slide_into_it():
    values = {"name": "Dune", "price": "$9.50", "sku": "AB-123"}
    read = learn((divs("Dune", "$9.50", "AB-123"), values))
    assert read(divs("Emma", "CD-77")) == [{"name": "Emma", "price": None, "sku": "CD-77"}]
    assert read(divs("1984", "$1,200", "E5")) == [{"name": "1984", "price": "$1,200", "sku": "E5"}]
    assert read(divs("Emma", "$3")) == [{"name": "Emma", "price": "$3", "sku": None}]


def test_neighbours_that_look_alike_give_null_when_one_is_missing():
    values = {"name": "Dune", "author": "Frank Herbert", "press": "Chilton", "price": "$9.50"}
    read = learn((divs(*values.values()), values))
    [item] = read(divs("Beowulf", "Penguin", "$4.00"))
    assert item == {"name": "Beowulf", "author": None, "press": None, "price": "$4.00"}


def test_rows_are_found_by_their_labels_in_any_order():
    values = {"title": "Dune", "size": "412", "year": "1965"}
    read = learn((facts("Dune", Pages=412, Published=1965, Weight=412), values))
    [item] = read(facts("Emma", Edition=3, Published=1815, Weight=300))
    assert item == {"title": "Emma", "size": None, "year": "1815"}


def test_a_name_like_the_field_decides_between_equal_values():
    read = learn((facts("Dune", Width=20, Height=20), {"height": "20", "width": "20"}))
    assert read(facts("Emma", Width=1, Height=2)) == [{"height": "2", "width": "1"}]


@pytest.mark.parametrize(
    "row",
    [
        "<li><b>{}:</b> {}</li>",
        "<li>{}: {}</li>",
        "<li>{}: <a href=x>{}</a></li>",
        "<b>{}:</b>&nbsp;{}<br>",
        "<dt>{}</dt><dd>{}</dd>",
        "<div><span>{}</span><span><i>{}</i></span></div>",
        "<h2>{}</h2><p>{}</p>",
    ],
)
def test_labels_in_each_kind_of_markup(row):
    def page(title, **rows):
        return f"<h1>{title}</h1><div>{''.join(row.format(*it) for it in rows.items())}</div>"

    values = {"title": "Dune", "by": "Frank Herbert", "house": "Chilton"}
    read = learn((page("Dune", Author="Frank Herbert", Press="Chilton", Town="Radnor"), values))
    assert read(page("Edda", Press="Faber and Faber", Town="London")) == [
        {"title": "Edda", "by": None, "house": "Faber and Faber"}
    ]
    assert read(page("Emma", Editor="R. Blythe", Author="Jane Austen", Press="Murray")) == [
        {"title": "Emma", "by": "Jane Austen", "house": "Murray"}
    ]


@pytest.mark.parametrize(
    ("text", "value", "other", "expected"),
    [
        ("£51.77", "51.77", "£1,200.00", "1,200.00"),
        ("In stock (22 available)", "22", "In stock (3 available)", "3"),
        ("In stock (22 available)", "22", "Back in 3 weeks", None),
        ("4.5 of 5 (23 reviews)", "23", "3 of 5 (1 review)", "1"),
        ("By Jo March on 3 May 2020", "Jo March", "By Ron Donne on 1 June 2021", "Ron Donne"),
        ("By Jo March on 3 May 2020", "3 May 2020", "By Ron Donne on 1 June 2021", "1 June 2021"),
        ("9.3. Time zones", "Time zones", "F.10.1. Dr. Who", "Dr. Who"),
        ("Sand | Weir Books", "Sand", "Up | down | Weir Books", "Up | down"),
        ("It’s  <b>new</b>&nbsp;&amp; good", "It's new & good", "a<br>b <i>c</i>d", "a b cd"),
        ("Sand <small>by Hugh</small>", "Sand", "Big sky <small>novel</small>", "Big sky"),
        ("1,234.50 €", 1234.5, "7,00 €", 7.0),
    ],
)
def test_parts_of_a_text(text, value, other, expected):
    page = "<h1>{}</h1><p class=note>{}</p>".format
    read = learn((page("Dune", text), {"title": "Dune", "part": value}))
    assert read(page("Emma", other)) == [{"title": "Emma", "part": expected}]


def test_attributes_and_links():
    page = "<h1>A</h1><img src=/logo.png><img class=cover src={}><p class='stars {}'></p>".format
    values = {"cover": "https://shop.test/books/a.jpg", "file": "a.jpg", "stars": "Three"}
    [item] = learn((page("a.jpg", "Three"), values))(page("../b.jpg", "One"))
    assert item == {"cover": "https://shop.test/b.jpg", "file": "../b.jpg", "stars": "One"}


def test_a_field_is_a_list_only_if_its_sample_was():
    def page(tags, cast):
        links = "".join(f"<a href=#>{tag}</a>" for tag in tags)
        return f"<a href=/>Home</a><h1>A</h1><p class=tags>{links}</p><p class=cast>{cast}</p>"

    values = {"title": "A", "tags": ["sf", "sand"], "first": "sf", "cast": ["Paul", "Leto"]}
    read = learn((page(["sf", "sand", "old"], "Paul, Leto"), values))
    assert read(page(["x"], "Ann, Bo, Cy")) == [
        {"title": "A", "tags": ["x"], "first": "x", "cast": ["Ann", "Bo", "Cy"]}
    ]
    assert read(page([], "Ann"))[0]["tags"] == []


def test_a_list_is_the_run_that_begins_with_the_given_values():
    def page(*names):
        rows = "".join(f"<tr><td>{name}<td>is<td>some {name} text" for name in names)
        return f"<h1>A</h1><h2>Options</h2><table>{rows}</table>"

    read = learn((page("all", "few", "none"), {"options": ["all", "few"]}))
    assert read(page("up", "down")) == [{"options": ["up", "down"]}]


def test_a_heading_alone_is_not_a_page_of_facts():
    rows = {"Pages": "412", "Year": "1965", "Town": "Radnor"}
    read = learn((facts("Dune", **rows), {"title": "Dune", **rows}))
    assert read(facts("Opening hours", Monday="9 to 5")) == []


LISTINGS = [
    ("<ul class=all>{}</ul>", "<li><h3><a href=#>{}</a></h3>{}</li>", "<p class=price>{}</p>"),
    ("<table><tr><th>Book<th>Cost<th>Buy</tr>{}</table>", "<tr><td>{}<td>{}<td>Buy</tr>", "{}"),
    ("<table><tr><td>Book<td>Cost</tr>{}</table>", "<tr><td>{}<td>{}</tr>", "{}"),
    ("<dl>{}</dl>", "<dt>{}</dt>{}", "<dd>{}</dd>"),
    ("<div id=all>{}</div>", "<h3>{}</h3>{}<p>Ships soon</p><hr>", "<p>{}</p>"),
    ("<div>{}</div>", "<div><div>{}</div>{}<div>X-1</div></div>", "<div>{}</div>"),
]


@pytest.mark.parametrize("marked", [1, 2])
@pytest.mark.parametrize(("frame", "row", "price"), LISTINGS)
def test_two_rows_of_twenty_give_twenty_items(frame, row, price, marked):
    def page(books):
        rows = [
            row.format(it["name"], price.format(it["price"]) * bool(it["price"])) for it in books
        ]
        return f"<ul><li><a href=/>Home</a></li></ul><h1>All</h1>{frame.format(''.join(rows))}"

    books = [{"name": f"Book {chr(65 + n)}", "price": f"${n % 7}.50"} for n in range(20)]
    read = learn((page(books), books[:marked]))
    assert read(page(books)) == books
    books[3]["price"] = None
    assert read(page(books[2:9])) == books[2:9]
    assert read(page(books[:1])) == books[:1]


def test_nested_items_and_a_value_that_records_share():
    def page(title, *reviews):
        rows = "".join(f"<div class=review><b>{a}</b><q>{b}</q></div>" for a, b in reviews)
        return f"<h1>{title}</h1><p class=seller>{title} Ltd</p><section>{rows}</section>"

    sample = page("Dune", ("Ann", "Dry"), ("Bo", "Long"))
    values = {"seller": {"name": "Dune Ltd"}, "reviews": [{"by": "Ann", "says": "Dry"}]}
    read = learn((sample, values))
    assert read(page("Emma", ("Cy", "Witty"))) == [
        {"seller": {"name": "Emma Ltd"}, "reviews": [{"by": "Cy", "says": "Witty"}]}
    ]
    assert read(page("Edda")) == [{"seller": {"name": "Edda Ltd"}, "reviews": []}]
    read = learn((sample, [{"of": "Dune", "by": "Ann"}, {"of": "Dune", "by": "Bo"}]))
    assert read(page("Emma", ("Cy", "a"), ("Di", "b"))) == [
        {"of": "Emma", "by": "Cy"},
        {"of": "Emma", "by": "Di"},
    ]


def product(title, price, beside=""):
    rest = "<p class=blurb>Good.</p><form class=buy></form>"
    return f"<main><div class=product><h1>{title}</h1>{price}{rest}{beside}</div></main>"


PLAIN = (product("Dune", "<p class=price>$9.50</p>"), {"title": "Dune", "price": "$9.50"})


@pytest.mark.parametrize(
    "sale",
    [
        "<p class=price><del>$8</del> <ins>$5</ins></p>",
        "<p class='price old'>$8</p><p class='price new'>$5</p>",
        "<s><p class=price>$8</p></s><p class=price>$5</p>",
        "<span class=price-was>$8</span><span class=price-now>$5</span>",
    ],
)
def test_a_sale_gives_the_price_to_pay(sale):
    assert learn(PLAIN)(product("Emma", sale)) == [{"title": "Emma", "price": "$5"}]


def test_a_wrapper_that_is_named_after_a_menu_is_no_menu():
    page = (
        "<title>{}</title><div class=nav-content><h1>{}</h1><p>Some long text here</p></div>".format
    )
    assert learn((page("Dune", "Dune"), {"title": "Dune"}))(page("Shop", "Emma")) == [
        {"title": "Emma"}
    ]


def test_a_related_product_lends_no_price():
    related = "<div class=related><div class=product><p class=price>$1</p></div></div>"
    assert learn(PLAIN)(product("Emma", "", related)) == [{"title": "Emma", "price": None}]


@pytest.mark.parametrize(
    "page",
    [
        "<main><h1>About us</h1><p>We sell books.</p></main>",
        f"<main><h1>Books</h1><ul>{'<li><h3>A</h3><p class=price>$1</p></li>' * 5}</ul></main>",
        f"<main><h1>Books</h1>{'<div class=product><h3>A</h3><p class=price>$1</p></div>' * 5}",
        "",
    ],
)
def test_a_page_of_another_kind_gives_no_item(page):
    assert learn(PLAIN)(page) == []


def test_generated_class_names_serve_until_they_change():
    def page(salt, *texts):
        cells = [f"<p class=css-{n}x{salt}9q>{text}</p>" for n, text in enumerate(texts) if text]
        return f"<main class=css-7{salt}1zk><h1>A</h1>{''.join(cells)}</main>"

    values = {"title": "A", "by": "Ann", "press": "Faber"}
    read = learn((page("a", "Ann", "Faber"), values))
    assert read(page("a", "", "Murray")) == [{"title": "A", "by": None, "press": "Murray"}]
    assert read(page("b", "Bo", "Murray")) == [{"title": "A", "by": "Bo", "press": "Murray"}]


def test_each_layout_reads_its_own_pages():
    film = "<article class=film><h2>{}</h2><i class=cost>{}</i><video></video></article>".format
    read = learn(PLAIN, (film("Alien", "$4"), {"title": "Alien", "price": "$4"}))
    assert read(film("Heat", "$2")) == [{"title": "Heat", "price": "$2"}]
    assert read(product("Emma", "<p class=price>$5</p>")) == [{"title": "Emma", "price": "$5"}]


def test_a_second_sample_settles_a_doubt_and_adds_a_field():
    first = (facts("Dune", Width=20, Height=20), {"title": "Dune", "size": "20"})
    second = (facts("Emma", Width=1, Height=2, Year=1815), {"size": "2", "year": "1815"})
    [item] = learn(first, second)(facts("Edda", Year=1220, Width=3, Height=4))
    assert item == {"title": "Edda", "size": "4", "year": "1220"}


def test_samples_with_names_each_give_their_items():
    html = PLAIN[0]
    book = Sample(URL, {"title": "Dune"}, name="book", html=html)
    offer = Sample(URL, {"price": "$9.50"}, name="offer", html=html)
    assert learn(book, offer)(html) == [
        {"title": "Dune", "_type": "book"},
        {"price": "$9.50", "_type": "offer"},
    ]


@pytest.mark.parametrize(
    ("options", "html", "expected"),
    [
        ({"type": "number"}, "about 1,204,000 left", 1204000),
        ({"type": "number", "decimal": "."}, "about 1,204 left", 1204),
        ({"type": "number"}, "-$.99", -0.99),
        ({"type": "price"}, "CHF 1\u2019299.50", "1299.50"),
        ({"type": "price"}, "10-20 €", "20"),
        ({"type": "price"}, "2 for $.99", "0.99"),
        ({"type": "number"}, "2 or 3", None),
        ({"type": "price"}, "2 for 1.234,50 €", "1234.50"),
        ({"type": "url"}, "../a b", "https://shop.test/a%20b"),
        ({"type": "image"}, "background: url('/a.png')", "https://shop.test/a.png"),
        ({"type": "date"}, "Monday, March 3rd, 2025 at 1:05 pm", "2025-03-03 13:05:00"),
        ({"type": "date"}, "2021-11-30T08:09:10+01:00", "2021-11-30 08:09:10"),
        ({"type": "date"}, "le 14 juillet 1789", "1789-07-14 00:00:00"),
        ({"type": "date"}, "02.01.2020", "2020-01-02 00:00:00"),
        ({"type": "date", "date_order": "mdy"}, "02/01/2020", "2020-02-01 00:00:00"),
        ({"type": "date", "date_order": "dmy"}, "02/01/2020", "2020-01-02 00:00:00"),
        ({"type": "date"}, "02/02/2020", "2020-02-02 00:00:00"),
        ({"type": "date"}, "31 June 2020", None),
        ({"type": "date"}, "Tue Mar 03 10:00:00 +0100 2020", "2020-03-03 10:00:00"),
        ({"type": "date"}, "20 reviews, Jan 5, 2020", "2020-01-05 00:00:00"),
        ({"type": "date"}, "Mark has 12 posts since 2020-05-03", "2020-05-03 00:00:00"),
        ({"type": "date"}, "mardi 25/12/2020", "2020-12-25 00:00:00"),
        ({"type": "raw html"}, "a &lt; <b id=x>b</b>", 'a &lt; <b id="x">b</b>'),
        ({"type": "safe html"}, "<h2 id=x>a</h2><u>b</u><script>c</script>", "<strong>a</strong>b"),
        ({"type": "geopoint"}, "1.5, 2.5", "1.5, 2.5"),
        ({"extractors": [r"(\d+)x(\d+)", "number"]}, "is 3x4 or 5x6", 34),
        ({"extractors": r"\d+"}, "none", None),
        ({"pre_text": "from", "post_text": "to"}, "from Rome to Bari", "Rome"),
    ],
)
def test_types_and_extractors(options, html, expected):
    page = "<h1>A</h1><div class=v>{}</div>".format
    read = learn((page("x"), {"title": "A", "v": Mark(css=".v", **options)}))
    assert read(page(html)) == [{"title": "A", "v": expected}]


@pytest.mark.parametrize(
    ("lang", "kind", "text", "expected"),
    [
        ("en-GB", "date", "02/01/2020", "2020-01-02 00:00:00"),
        ("fr", "date", "2-1-2020", "2020-01-02 00:00:00"),
        ("fr", "date", "01/25/2020", "2020-01-25 00:00:00"),
        ("en_US", "date", "02/01/2020", "2020-02-01 00:00:00"),
        ("de-DE", "price", "1.299 €", "1299"),
        ("de", "price", "1,799 € je Liter", "1.799"),
        ("de", "price", "12.50", "12.50"),
        ("de", "number", "1.299 €", 1299),
        ("de", "number", "1.234 Stimmen", 1234),
        ("de", "number", "1,234 kg", 1.234),
        ("en", "number", "1,234", 1234),
        ("en", "number", "1.234", 1.234),
        ("es-MX", "price", "$1,299", "1299"),
    ],
)
def test_the_pages_language_settles_a_date_or_an_amount(lang, kind, text, expected):
    page = f"<html lang={lang}><h1>A</h1><div class=v>{text}</div>"
    read = learn((page, {"title": "A", "v": Mark(css=".v", type=kind)}))
    assert read(page) == [{"title": "A", "v": expected}]


@pytest.mark.parametrize(
    ("lang", "mark", "shown", "text", "expected"),
    [
        ("en", Mark(css=".v", type="date"), "25/03/2026", "03/04/2026", "2026-04-03 00:00:00"),
        ("fr", Mark(css=".v", type="date"), "3-25-2026", "03-04-2026", "2026-03-04 00:00:00"),
        ("en", Mark(css=".v", type="price", exact=True), "7,50 €", "1.299 €", "1299"),
        ("en", 1234, "1.234 €", "2.500 €", 2500),
        ("de", 52.52, "52.520", "13.405", 13.405),
        ("de", 849, "849 €", "1.299 €", 1299),
        ("", 4.5, "4.5", "1,204", 1204),
    ],
)
def test_the_sample_settles_a_date_or_an_amount(lang, mark, shown, text, expected):
    page = f"<html lang='{lang}'><h1>A</h1><div class=v>{{}}</div>".format
    read = learn((page(shown), {"title": "A", "v": mark}))
    assert read(page(text)) == [{"title": "A", "v": expected}]


@pytest.mark.parametrize(
    ("lang", "kind", "text", "why"),
    [
        ("", "date", "03/04/2026", "may be 2026-04-03 or 2026-03-04; .*date_order="),
        ("en", "date", "03/04/2026", "date_order="),
        ("", "number", "1,204", "may be 1204 or 1.204; .*decimal="),
        ("de", "number", "52.520", "decimal="),
        ("en", "price", "1.299 €", "decimal="),
        ("en", "price", "$1.2M", "may count thousands"),
    ],
)
def test_a_date_or_an_amount_that_nothing_settles_is_not_guessed(lang, kind, text, why):
    page = f"<html lang='{lang}'><h1>A</h1><div class=v>{text}</div>"
    with pytest.raises(ValueError, match=why):
        learn((page, {"v": Mark(css=".v", type=kind)}))(page)


@pytest.mark.parametrize("pipelines", ["[]", "[lambda item: item]"])
def test_in_a_crawl_such_a_value_is_an_error_and_its_item_is_kept(crawl, site, pipelines):
    site["/"] = "<h1>A</h1><p class=v>03/04/2026</p>"
    ran = crawl(f"""
        class Dated(netweir.SampleSpider):
            values = {{"title": "A", "v": netweir.Mark(css=".v", type="date")}}
            samples, pipelines = [netweir.Sample(SITE + "/", values)], {pipelines}
    """)
    assert ran.items == [{"title": "A", "v": None, "url": f"{site.url}/"}]
    assert '"03/04/2026" may be' in ran.stderr and "1 error" in ran.stderr


def test_a_query_points_at_the_sample_unless_it_is_exact():
    query = "tr:nth-child(2) td:nth-child(2)"
    values = {"title": "Dune", "learned": Mark(css=query), "exact": Mark(css=query, exact=True)}
    [item] = learn((facts("Dune", Pages=412, Year=1965), values))(facts("Emma", Year=1815, Pages=9))
    assert item == {"title": "Emma", "learned": "1815", "exact": "9"}


@pytest.mark.parametrize("exact", [False, True])
def test_records_from_queries(exact):
    page = "<ul><li><a href=a>A</a><i>1</i><li><a href=b>B</a><li><a href=c>C</a><i>3</i></ul>"
    link = Mark(xpath="//li/a", attribute="href", exact=exact)
    read = learn((page, [{"link": link, "n": Mark(css="ul i", exact=exact)}]))
    assert [[*item.values()] for item in read(page)] == [["a", "1"], ["b", None], ["c", "3"]]


@pytest.mark.parametrize(
    "row",
    [
        "<li><i class='fa fa-{0}'></i> {1}</li>",
        "<li><svg class=icon><use href='#{0}'/></svg><b>{1}</b></li>",
        "<li><div>{1}</div><div>{0}</div></li>",
    ],
)
def test_figures_are_told_apart_by_their_icons_or_captions(row):
    def page(**facts):
        return f"<h1>A</h1><ul class=all>{''.join(row.format(*it) for it in facts.items())}</ul>"

    read = learn((page(bed=4, bath=2, car=1), {"title": "A", "x": "4", "y": "2"}))
    assert read(page(bath=3, car=5)) == [{"title": "A", "x": None, "y": "3"}]


def test_the_title_of_the_page_is_no_label():
    page = "<title>{0} Task</title><body><h2>{0}</h2><p>Text</p>".format
    assert learn((page("Copy"), {"task": "Copy"}))(page("Move")) == [{"task": "Move"}]


def test_the_second_value_of_a_label_does_not_stand_in_for_the_first():
    page = "<h1>A</h1><p><b>Born:</b> {} <span class=place>Leeds</span></p>".format
    read = learn((page("<span class=day>1 May</span>"), {"title": "A", "born": "1 May"}))
    assert read(page("")) == [{"title": "A", "born": None}]


def test_a_column_keeps_the_rows_that_a_later_cell_reaches_into():
    page = "<h1>A</h1><table class=all><tr><td>a<td>x<td{}>no<tr><td>b<td>y{}<tr><td>c<td>z<td>no"
    read = learn((page.format("", "<td>no"), {"names": ["a", "b"]}))
    assert read(page.format(" rowspan=2", "")) == [{"names": ["a", "b", "c"]}]


def test_a_label_may_be_in_the_plural():
    page = "<h1>A</h1><dl><dt>{}:<dd>{}</dl>".format
    read = learn((page("Category", "Toys"), {"title": "A", "in": "Toys"}))
    assert read(page("Categories", "Toys, Tools")) == [{"title": "A", "in": "Toys, Tools"}]


def test_a_definition_that_holds_a_list_stays_with_its_term():
    page = "<div class=terms><dl><dt>-a<dd><p>All</p>{}<dt>-b<dd><p>Brief</p></dl></div>".format
    given = [{"term": "-a", "says": "All"}, {"term": "-b", "says": "Brief"}]
    found = learn((page(""), given))(page(page("").replace("-", "+")))
    assert [item for item in found if item["term"][0] == "-"] == given


def test_a_version_is_not_cut_as_a_number():
    page = "<h1>Release {} notes</h1>".format
    assert learn((page("1.3.24"), {"v": "1.3.24"}))(page("0.4.0b6")) == [{"v": "0.4.0b6"}]


def test_a_record_reaches_out_to_the_heading_that_has_its_name():
    def page(*rules):
        rule = "<div class=rule><h2>{}</h2><table class=facts><tr><th>Use:<td>{}</table></div>"
        return "".join(rule.format(*it) for it in rules)

    given = [{"name": "Alias", "use": "Alias [a] b"}, {"name": "Move", "use": "Move [c]"}]
    read = learn((page(*(it.values() for it in given)), given))
    assert read(page(("Deny", "Deny from all"))) == [{"name": "Deny", "use": "Deny from all"}]


@pytest.mark.parametrize("task", imitations.SITES, ids=lambda task: task.name)
def test_the_markup_of_common_platforms(task):
    first, *pages = task.pages()
    sample = Sample(first.url, sample_of(task, first), html=first.html)
    spider = type("Learner", (netweir.SampleSpider,), {"samples": [sample]})()
    tally = score(pages, [spider.extract(netweir.Page(it.url, body=it.html)) for it in pages])
    assert tally["right"] > 100 and not tally["another field's"]
    # A name with a digit among neighbours that look alike is a doubt.
    assert tally["wrong"] <= (3 if task.name == "tailwind-jobs list" else 0)
    assert not tally["false items"]


def test_quotes_in_a_label_stay_text():
    label = """Ann's "best" ']"""
    read = learn((facts("A", **{"Other": "w", label: "x"}), {"title": "A", "v": "x"}))
    assert read(facts("B", **{label: "y", "Other": "z"})) == [{"title": "B", "v": "y"}]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("$9.05", r'field price: "\$9.05" is not on the page; the nearest text is "\$9.50"'),
        ("9.5", 'the nearest text is "\\$9.50"'),
        ("Dun", 'the nearest text is "Dune"'),
        (Mark(css=".cost"), "`.cost` finds no value"),
        (Mark(css="p["), "CSS selector"),
        (Mark("Dune", extractors="("), "regular expression"),
        (" ", "field price: a sample's value cannot be empty"),
        (True, "field price: a sample's value is text"),
        (None, "no value to learn from"),
    ],
)
def test_a_wrong_sample_says_what_is_wrong(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learn((PLAIN[0], {"price": value}))("")


def test_a_late_one_of_many_samples_still_refines_the_others():
    def lamp(n, price="<p class=price>£{}.50</p>"):
        page = f"<main class=lamp><h1>Lamp {n}</h1>{price.format(n)}<hr class=end></main>"
        return page, {"name": f"Lamp {n}", "price": f"{n}.50"}

    def other(n):
        return f"<table id=stock><tr><th>Name<td>Vase {n}", {"name": f"Vase {n}", "price": None}

    sale = "<b class=offer>£{}.50</b>"
    for late in [lamp(11, sale)], [other(1), lamp(11, sale)]:
        read = learn(*map(lamp, range(10)), *late)
        for page, values in lamp(20), lamp(21, sale):
            assert read(page) == [values]
