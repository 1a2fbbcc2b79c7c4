"""`netweir.number`: prices and counts as pages write them."""

import netweir
import pytest

READ = {
    "£7.50": 7.5,
    "1.299,00\xa0€": 1299,
    "$1,299.00": 1299,
    "$1,299": 1299,
    "1 299,5 zł": 1299.5,
    "1\u202f234\u202f567 Ft": 1234567,
    "1.234.567 ₫": 1234567,
    "CHF 1'299.-": 1299,
    "₹1,23,456.50": 123456.5,
    "Rs.500": 500,
    "$.99": 0.99,
    "0,125 kg": 0.125,
    "1234.567": 1234.567,
    "\n (12 reviews). ": 12,
    "-$5.25": -5.25,
    "€ \u22125,25": -5.25,
    "\u201320%": -20,
    "1 234,567": 1234.567,
    "5 km": 5,
    "£12 m²": 12,
    "Price - 5": 5,
    "Model X-5": 5,
    None: None,
}


@pytest.mark.parametrize("text", READ)
def test_a_number_is_read_as_a_person_would(text):
    assert netweir.number(text) == READ[text]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("1.299 €", "may be 1.299 or 1299"),
        ("1,299 €", "may be 1299 or 1.299"),
        ("$1.299", "may be 1.299 or 1299"),
        ("1.234", "may be 1.234 or 1234"),
        ("1,234", "may be 1234 or 1.234"),
        ("1.2k likes", "may count thousands"),
        ("£5m", "may count thousands"),
        ("3 Mio. €", "may count thousands"),
        ("5万円", "may count thousands"),
        ("1½", "is not one number"),
        ("Sold out", "has no number"),
        ("Was 10, now 8", "is not one number"),
        ("10 20", "is not one number"),
        ("10-20", "is not one number"),
        ("1.2.3", "is not one number"),
        ("9" * 400, "is not one number"),
    ],
)
def test_a_number_is_never_guessed(text, why):
    with pytest.raises(ValueError, match=why):
        netweir.number(text)


def test_the_decimal_mark_can_be_named():
    assert (netweir.number("1.299 €", ","), netweir.number("1.299 €", ".")) == (1299, 1.299)
    with pytest.raises(ValueError, match="not one number"):
        netweir.number("7.50", ",")
    with pytest.raises(ValueError, match="decimal must be"):
        netweir.number("7.50", "de")


def test_a_rule_reads_prices_without_python(crawl, site):
    class Offer(netweir.Item):
        price = netweir.css("b::text", into=netweir.number)

    assert Offer._is_native()
    site["/"], site["/a"] = "<a href=a>a</a>", "<b>1.299,50&nbsp;€</b>"
    source = """
    class Offer(netweir.Item):
        price = netweir.css("b::text", into=netweir.number)

    class Offers(netweir.Spider):
        start_urls = [SITE]
        rules = [netweir.Follow(extract=Offer)]
    """
    assert crawl(source).items == [{"price": 1299.5}]
