"""Generated shops, each with one way to mislead a learner. The truth is what was written."""

import random
from collections.abc import Callable
from html import escape

from ..shop import Product, catalogue
from .task import Page, Task, Values

PAGES = 60
Layout = Callable[[Values, random.Random], str]


def facts(product: Product, rng: random.Random, is_sample: bool) -> Values:
    def maybe(value: str) -> str | None:
        return value if is_sample or rng.random() < 0.7 else None

    return {
        "name": product.name,
        "price": maybe(f"${rng.randrange(3, 1500):,}.{rng.randrange(100):02}"),
        "brand": maybe(product.brand),
        "sku": maybe(product.sku),
        "weight": maybe(f"{rng.randrange(50, 900)} g"),
    }


def fill(template: str, value: str | None) -> str:
    return "" if value is None else template.format(escape(value))


def price_tag(item: Values, rng: random.Random) -> str:
    was = f"${rng.randrange(1500, 1900):,}.00"
    forms = [
        '<p class="price">{}</p>',
        f'<p class="price"><del>{was}</del> <ins>{{}}</ins></p>',
        f'<p class="price price--old">{was}</p><p class="price price--sale">{{}}</p>',
        f'<div class="offer"><s>{was}</s><b class="sale-price">{{}}</b><i>Save 20%</i></div>',
    ]
    return fill(forms[0] if item.get("is_sample") else rng.choice(forms), item["price"])


def optional_rows(item: Values, rng: random.Random) -> str:
    rows = {"Maker": item["brand"], "Item no.": item["sku"], "Mass": item["weight"]}
    rows |= {name: "120 g" for name in ("Packaging", "Refill") if rng.random() < 0.5}
    cells = [fill(f"<tr><td>{name}</td><td>{{}}</td></tr>", it) for name, it in rows.items()]
    rng.shuffle(cells)
    price = fill("<p><strong>{}</strong></p>", item["price"])
    return f"{fill('<h1>{}</h1>', item['name'])}{price}<table>{''.join(cells)}</table>"


def sales(item: Values, rng: random.Random) -> str:
    rows = [fill(f"<li><b>{it.title()}:</b> {{}}</li>", item[it]) for it in ("sku", "weight")]
    brand = fill('<a class="maker" href="/makers">{}</a>', item["brand"])
    return (
        f"{fill('<h1>{}</h1>', item['name'])}{brand}{price_tag(item, rng)}<ul>{''.join(rows)}</ul>"
    )


def bare_divs(item: Values, rng: random.Random) -> str:
    return "".join(fill("<div>{}</div>", it) for it in item.values() if it is not True)


def generated_names(item: Values, rng: random.Random) -> str:
    """Half of the pages are from a later release, in which every name has changed."""
    release = random.Random(not item.get("is_sample") and rng.random() < 0.5)
    names = [f"css-{release.getrandbits(28):x}" for _ in range(6)]
    cells = [fill(f'<span class="{names[n]}">{{}}</span>', item[it]) for n, it in enumerate(FIELDS)]
    return f'<div class="{names[5]}">{"".join(cells)}</div>'


FIELDS = ["name", "price", "brand", "sku", "weight"]


def frame(title: str, body: str, rng: random.Random) -> str:
    others = rng.sample(catalogue(), rng.choice([0, 3]))
    card = '<li><h3>{}</h3><a class="maker">{}</a><p class="price">$1.99</p></li>'
    cards = "".join(card.format(escape(it.name), escape(it.brand)) for it in others)
    return (
        f"<!doctype html><html><head><title>{escape(title)} | Shop</title></head><body>"
        '<header><a href="/">Shop</a><p class="price">$0.00</p></header>'
        f'<nav><a href="/">Home</a> &gt; <span>{escape(title)}</span></nav><main>{body}'
        f'<section class="more"><h2>More</h2><ul>{cards}</ul></section></main>'
        "<footer><p>Shop Ltd</p></footer></body></html>"
    )


def other_kinds(rng: random.Random) -> list[Page]:
    bodies = {"about": "<h1>About us</h1><p>Since 1990.</p>", "basket": "<h1>Basket</h1><p>$0</p>"}
    return [Page(f"https://shop.test/{a}", frame(a, b, rng), []) for a, b in bodies.items()]


def products(name: str, layout: Layout) -> Task:
    def pages() -> list[Page]:
        rng, made = random.Random(name), []
        for number, product in enumerate(rng.sample(catalogue(), PAGES)):
            item = facts(product, rng, number == 0)
            body = layout(item | ({"is_sample": True} if number == 0 else {}), rng)
            body = f'<article class="item">{body}<form class="buy"><button>Buy</form></article>'
            made.append(Page(f"https://shop.test/{number}", frame(product.name, body, rng), [item]))
        return made + other_kinds(rng)

    return Task(name, pages)


def listing() -> list[Page]:
    rng, made = random.Random(0), []
    for number in range(PAGES // 4):
        chosen = enumerate(rng.sample(catalogue(), 12))
        items = [facts(it, rng, number == 0 and at < 2) for at, it in chosen]
        items = [{name: item[name] for name in FIELDS[:3]} for item in items]
        cards = [
            f'<div class="col-4 card {"odd" if at % 2 else "even"}">'
            f"{fill('<h3><a href=/p>{}</a></h3>', item['name'])}{fill('<p>{}</p>', item['brand'])}"
            f"{price_tag(item | {'is_sample': number == 0 and at < 2}, rng)}</div>"
            for at, item in enumerate(items)
        ]
        rows = "".join(f'<div class="row">{"".join(cards[n : n + 3])}</div>' for n in (0, 3, 6, 9))
        html = frame("All", f"<h1>All</h1>{rows}", rng)
        made.append(Page(f"https://shop.test/all/{number}", html, items))
    return made + other_kinds(rng)


SHOPS = [
    products("optional rows", optional_rows),
    products("sale layouts", sales),
    products("bare divs", bare_divs),
    products("generated class names", generated_names),
    Task("a grid", listing, is_listing=True),
]
