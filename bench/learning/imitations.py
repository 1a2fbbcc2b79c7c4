"""Generated sites in the markup of common platforms, one template each in styles/.

A template's first line names the fields of its `page` section and, after `|`, those of the
records in its `list` section. In it `{{x}}` is a value, `{{#x}}…{{/x}}` comes once for each `x`,
and `{{^x}}…{{/x}}` comes if there is none.
"""

import html
import re
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from .task import Page, Task, Values

PAGES = 40
WORDS = re.findall(
    r"[a-z]+",
    "amber brook cedar delta ember fjord grove harbour island juniper kestrel lantern meadow "
    "north orchard pebble quartz river summit timber upland valley willow yarrow zenith",
)
PEOPLE = ["Ann Lee", "Bo O'Neil", "Chloé Martin", "Dev Patel", "Eva van der Berg", "J. R. Finch"]
FIRMS = ["Acme", "Blue & Sons", "3M", "Nordwind GmbH", "Initech, Inc.", "Umbra Labs"]
TOWNS = ["Leeds", "San José, CA", "Köln", "New York, NY", "Remote", "St. Ives"]
KINDS = ["Full-time", "Part-time", "Contract", "Internship"]


def thing(number: int, lacks: float) -> Values:
    """`lacks` is the chance that it has no value for a field."""
    random = Random(number)
    pick, between = random.choice, random.randint

    def words(least: int, most: int) -> str:
        return " ".join(random.sample(WORDS, between(least, most))).capitalize()

    cents = between(300, 30000) * pick([1, 1, 10])
    optional = {
        "price": f"{cents / 100:,.2f}",
        "preis": f"{cents / 100:_.2f}".replace(".", ",").replace("_", "."),
        "salary": f"${between(40, 90)},000 - ${between(91, 190)},000",
        "rent": f"£{between(600, 4000):,}",
        "brand": pick(FIRMS),
        "author": pick(PEOPLE),
        "town": pick(TOWNS),
        "kind": pick(KINDS),
        "sku": f"{pick('ABCD')}X-{between(100, 9999)}",
        "stock": str(between(21, 60)),
        "beds": str(between(4, 9)),
        "baths": str(between(1, 3)),
        "area": f"{between(400, 1900):,}",
        "year": str(between(1950, 2020)),
        "rating": f"{between(10, 49) / 10}",
        "reviews": str(between(61, 399)),
        "stars": pick(["One", "Two", "Three", "Four", "Five"]),
        "date": f"{pick(['March', 'May', 'October'])} {between(1, 28)}, {between(2021, 2025)}",
        "summary": words(8, 14) + ".",
        "text": [words(9, 16) + "." for _ in range(between(2, 5))],
        "tags": [it + "s" for it in random.sample(WORDS, between(1 if lacks else 2, 4))],
        "category": pick(["Garden", "Home & Kitchen", "Toys", "Outdoor gear"]),
        "image": f"https://site.test/media/{between(10**5, 10**6)}.jpg",
    }
    values = {name: it if random.random() >= lacks else None for name, it in optional.items()}
    return values | {
        "name": words(1 if lacks else 2, 4) + pick(["", "", "", " 2", " (XL)", ": A Guide"]),
        "id": str(7000 + number),
        "link": f"https://site.test/p/{7000 + number}",
        "was": f"{cents / 80:,.2f}" if lacks and random.random() < 0.3 else None,
    }


def fill(template: str, values: Values) -> str:
    def part(match: re.Match[str]) -> str:
        sign, name, inner, plain = match.groups()
        if plain:
            return html.escape(values[plain])
        value: Any = values.get(name)
        if sign == "^":
            return "" if value else fill(inner, values)
        each = value if isinstance(value, list) else [value] * bool(value)
        own = [it if isinstance(it, dict) else {"it": it} for it in each]
        return "".join(fill(inner, values | it | {"later": n}) for n, it in enumerate(own))

    return re.sub(r"(?s){{([#^])(\w+)}}(.*?){{/\2}}|{{(\w+)}}", part, template)


def pages(template: str, section: str, fields: list[str]) -> list[Page]:
    """Every fifth lacks most of its fields, and some lists have one record."""

    def page(number: int, section: str, is_wanted: bool = True) -> Page:
        lacks = 0 if number == 0 else 0.8 if number % 5 == 0 else 0.2
        count = 1 if number % 7 == 3 else 8
        things = [thing(100 * number + n + 50, lacks if n < 2 else 0.2) for n in range(count)]
        own = thing(number, lacks)
        source = fill(template, own | {section: True, "things": things, "few": things[:3]})
        truths = things if section == "list" else [own]
        items = [{name: it[name] for name in fields} for it in truths if is_wanted]
        return Page(own["link"], source, items)

    others = ["other", "list"] if section == "page" else ["other"]
    rest = [page(number, it, False) for it in others for number in (1, 2, 3)]
    return [page(number, section) for number in range(PAGES)] + rest


def tasks(file: Path) -> list[Task]:
    first, template = file.read_text().split("\n", 1)
    sections = zip(["page", "list"], map(str.split, first.split("|")), strict=True)
    return [
        Task(f"{file.stem} {name}", partial(pages, template, name, fields), name == "list")
        for name, fields in sections
        if fields
    ]


SITES = [it for file in sorted(Path(__file__).with_name("styles").iterdir()) for it in tasks(file)]
