"""The shop's HTML. The bulk of a page is markup, as on real shops, and none of it is padding."""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from pathlib import Path
from string import Template

from .products import BRANDS, CATEGORIES, DEPARTMENTS, MATERIALS, Product, catalogue, slug

PER_LISTING = 24

COLOURS = ["Slate", "Écru", "Moss", "Ochre", "Navy", "Rosé"]
REVIEWERS = ["Zoë M.", "José Á.", "Priya K.", "Søren L.", "美咲", "Дмитрий", "Tom O'Neill", "Ann"]
HEADLINES = ["Just what I needed", "Good, but small", "Très bien !", "Solid & simple", "So-so"]
OPINIONS = [
    "It arrived in two days and was well packed.",
    "I've used it daily since March and it still looks new.",
    'The colour is darker than in the photos, more "forest" than "moss".',
    "Took <10 minutes to put together.",
    "Sehr schöne Verarbeitung, würde ich wieder kaufen.",
    "A little heavier than I expected — fine for us.",
    "Bought a second one as a gift 👍",
    "思ったより軽くて使いやすいです。",
]
FEATURES = [
    "Finished by hand, so no two are <em>quite</em> alike",
    "Safe from &minus;20&nbsp;&deg;C to 220&nbsp;&deg;C",
    "Spare parts kept for <strong>ten years</strong>",
    "Packed without plastic, in FSC&reg; card",
    "Wipes clean with warm water &amp; soap",
    'Covered by our <a href="/help/guarantee.html">five-year guarantee</a>',
]
FOOTER = {
    "Help": ["Delivery", "Returns & refunds", "Track an order", "Guarantee", "Contact us"],
    "About": ["Our story", "Makers", "Sustainability", "Careers", "Press"],
    "Legal": ["Terms", "Privacy", "Cookies", "Accessibility"],
}


def pages() -> Iterator[tuple[str, str]]:
    """The path and the HTML of every page."""
    rng = random.Random(2)
    yield "/index.html", home(rng)
    for category in CATEGORIES:
        shelf = [product for product in catalogue() if product.category == category]
        runs = [shelf[at : at + PER_LISTING] for at in range(0, len(shelf), PER_LISTING)]
        for number, run in enumerate(runs, 1):
            yield listing_path(category, number), listing(run, number, len(runs), rng)
        for product in shelf:
            yield product.path, product_page(product, rng.sample(shelf, 8), rng)


@cache
def template(name: str) -> Template:
    return Template((Path(__file__).parent / "templates" / f"{name}.html").read_text("utf-8"))


def render(template_name: str, /, **values: object) -> str:
    return template(template_name).substitute(values).rstrip()


def lines(parts: Iterable[str]) -> str:
    return "\n".join(parts)


def listing_path(category: str, number: int = 1) -> str:
    return f"/c/{slug(category)}/page-{number}.html"


def layout(title: str, path: str, data: object, main: str, rng: random.Random) -> str:
    return render(
        "layout",
        title=escape(title),
        path=path,
        json_ld=json.dumps(data, ensure_ascii=False),
        token=f"{rng.getrandbits(160):040x}",
        menu=menu(),
        main=main,
        footer=footer(),
    )


@cache
def menu() -> str:
    return lines(
        render(
            "menu",
            id=slug(department),
            department=department,
            links=lines(
                f'      <li class="menu__item"><a class="menu__link" href="{listing_path(name)}">'
                f"{escape(name)}</a></li>"
                for name in categories
            ),
        )
        for department, categories in DEPARTMENTS.items()
    )


@cache
def footer() -> str:
    return lines(
        f'<div class="footer__column"><h2 class="footer__heading">{heading}</h2><ul>\n'
        + lines(
            f'  <li><a href="/{slug(heading)}/{slug(name)}.html">{escape(name)}</a></li>'
            for name in names
        )
        + "\n</ul></div>"
        for heading, names in FOOTER.items()
    )


def stars(rating: float) -> str:
    return render("stars", rating=f"{rating:g}", percent=round(rating * 20))


def cards(products: Iterable[Product]) -> str:
    return lines(
        render(
            "card",
            number=product.number,
            path=product.path,
            name=escape(product.name),
            brand=escape(product.brand),
            image=escape(product.image(320)),
            image_2x=escape(product.image(640)),
            stars=stars(product.rating),
            ratings=product.ratings,
            price=product.price,
        )
        for product in products
    )


def breadcrumbs(product: Product, here: str) -> str:
    return render(
        "breadcrumbs",
        department=product.department,
        department_id=slug(product.department),
        category=escape(product.category),
        category_path=listing_path(product.category),
        here=escape(here),
    )


def home(rng: random.Random) -> str:
    main = render(
        "home",
        categories=lines(
            f'<li><a class="category-tile" href="{listing_path(name)}">{escape(name)}</a></li>'
            for name in CATEGORIES
        ),
        cards=cards(rng.sample(catalogue(), 8)),
    )
    return layout("Home", "/index.html", {"@type": "WebSite", "name": "Hearth & Field"}, main, rng)


def listing(products: Sequence[Product], number: int, last: int, rng: random.Random) -> str:
    category = products[0].category
    pager = [
        f'<li><a class="pager__link" href="page-{each}.html">{each}</a></li>'
        for each in range(1, last + 1)
    ]
    if number < last:
        pager.append(f'<li><a rel="next" href="page-{number + 1}.html">Next &rsaquo;</a></li>')
    main = render(
        "listing",
        breadcrumbs=breadcrumbs(products[0], f"Page {number}"),
        category=escape(category),
        filters=lines(
            f'<label class="filter"><input type="checkbox" name="f" value="{slug(name)}"> '
            f"{escape(name)}</label>"
            for name in [*BRANDS, *MATERIALS]
        ),
        cards=cards(products),
        pager=lines(pager),
    )
    data = {"@type": "CollectionPage", "name": category}
    return layout(f"{category}, page {number}", listing_path(category, number), data, main, rng)


def review(rng: random.Random) -> str:
    return render(
        "review",
        id=rng.randrange(10**7),
        stars=stars(rng.randint(2, 5)),
        headline=escape(rng.choice(HEADLINES)),
        author=escape(rng.choice(REVIEWERS)),
        date=f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        text=escape(" ".join(rng.sample(OPINIONS, rng.randint(1, 4)))),
        helpful=rng.randrange(40),
    )


def product_page(product: Product, related: Sequence[Product], rng: random.Random) -> str:
    specs = {
        "Brand": escape(product.brand),
        "Material": product.material,
        "Dimensions": " &times; ".join(str(rng.randint(5, 90)) for _ in range(3)) + "&nbsp;cm",
        "Weight": f"{rng.randint(2, 90) / 10}&nbsp;kg",
        "Made in": rng.choice(["Portugal", "Türkiye", "Japan", "Sweden", "Việt Nam"]),
        "SKU": product.sku,
        "EAN": str(rng.randrange(10**12, 10**13)),
        "Guarantee": f"{rng.randint(2, 10)} years",
    }
    main = render(
        "product",
        breadcrumbs=breadcrumbs(product, product.name),
        number=product.number,
        name=escape(product.name),
        brand=escape(product.brand),
        brand_id=slug(product.brand),
        material=product.material.lower(),
        image=escape(product.image(800)),
        image_2x=escape(product.image(1600)),
        thumbnails=lines(
            f'      <li><button type="button" class="gallery__thumb" data-view="{view}"><img src="'
            f'{escape(product.image(96, view))}" alt="View {view}" width="96" height="96" '
            'loading="lazy"></button></li>'
            for view in range(1, rng.randint(4, 7))
        ),
        stars=stars(product.rating),
        ratings=product.ratings,
        price=product.price,
        instalment=f"{product.pence / 300:.2f}",
        stock=product.stock,
        colours=lines(
            f'        <label class="swatch"><input type="radio" name="colour" value="{slug(name)}">'
            f'<span style="background:#{rng.randrange(16**6):06x}"></span>{name}</label>'
            for name in rng.sample(COLOURS, rng.randint(2, 4))
        ),
        features=lines(f"    <li>{feature}</li>" for feature in rng.sample(FEATURES, 4)),
        specs=lines(
            f'    <tr class="specs__row"><th scope="row">{name}</th><td>{value}</td></tr>'
            for name, value in specs.items()
        ),
        reviews=lines(review(rng) for _ in range(rng.randint(5, 10))),
        related=cards(related),
    )
    data = {
        "@context": "https://schema.org",
        "@type": "Product",
        "name": product.name,
        "sku": product.sku,
        "gtin13": specs["EAN"],
        "image": [product.image(1600, view) for view in (1, 2, 3)],
        "brand": {"@type": "Brand", "name": product.brand},
        "aggregateRating": {
            "@type": "AggregateRating",
            "ratingValue": product.rating,
            "ratingCount": product.ratings,
        },
        "offers": {
            "@type": "Offer",
            "url": product.path,
            "price": product.price,
            "priceCurrency": "GBP",
            "availability": "https://schema.org/InStock",
        },
    }
    return layout(product.name, product.path, data, main, rng)
