"""What the shop sells."""

import random
import re
from dataclasses import dataclass
from functools import cache

PRODUCTS = 4000

DEPARTMENTS = {
    "Kitchen": ["Cookware", "Knives & Boards", "Coffee & Tea", "Baking", "Tableware"],
    "Living": ["Lighting", "Rugs", "Cushions & Throws", "Shelving", "Décor"],
    "Outdoors": ["Camping", "Garden Tools", "Grills", "Cycling", "Rucksacks"],
    "Workshop": ["Hand Tools", "Storage", "Paint & Brushes", "Workwear", "Fixings"],
}
CATEGORIES = [category for categories in DEPARTMENTS.values() for category in categories]
BRANDS = [
    "Åkerlund",
    "Brandt & Söhne",
    "Côte d'Argent",
    "Dunmore",
    "Hakone 箱根",
    "Kestrel",
    "Łódź Works",
    "Marlowe",
    "Nørby",
    "O'Hare's",
    "Peñalara",
    "Tamarack",
]
STYLES = ["Classic", "Compact", "Everyday", "Folding", "Heritage", "Nordic", "Pro™", "Studio"]
MATERIALS = ["Ash", "Brass", "Canvas", "Cast Iron", "Copper", "Enamel", "Linen", "Oak", "Steel"]
THINGS = ["Basket", "Caddy", "Holder", "Kit", "Lantern", "Pot", "Rack", "Set", "Stand", "Tray"]
SIZES = ["Small", "Medium", "Large", '12"', "24 cm", "1½ l", "Pack of 4"]


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")


@dataclass(frozen=True)
class Product:
    number: int
    sku: str
    name: str
    brand: str
    material: str
    department: str
    category: str
    pence: int
    stock: int
    rating: float
    ratings: int

    @property
    def path(self) -> str:
        return f"/products/{slug(self.name)}-{self.number}.html"

    @property
    def price(self) -> str:
        return f"{self.pence / 100:.2f}"

    def image(self, width: int, view: int = 1) -> str:
        return f"/media/{self.sku.lower()}-{view}.jpg?w={width}&q=80"

    def item(self) -> dict[str, object]:
        """What a spider must find on the product's page."""
        return {
            "name": self.name,
            "price": float(self.price),
            "stock": self.stock,
            "sku": self.sku,
            "image": self.image(800),
            "breadcrumbs": ["Home", self.department, self.category],
        }


@cache
def catalogue() -> list[Product]:
    rng = random.Random(1)
    shelves = [(name, category) for name, some in DEPARTMENTS.items() for category in some]
    products = []
    for index in range(PRODUCTS):
        department, category = shelves[index % len(shelves)]
        brand, material = rng.choice(BRANDS), rng.choice(MATERIALS)
        words = [brand, rng.choice(STYLES), material, rng.choice(THINGS)]
        products.append(
            Product(
                number=10_000 + index,
                sku=f"{department[:3].upper()}-{10_000 + index}-{rng.randrange(16**4):04X}",
                name=f"{' '.join(words)}, {rng.choice(SIZES)}",
                brand=brand,
                material=material,
                department=department,
                category=category,
                pence=rng.randrange(399, 40_000),
                stock=rng.randrange(1, 200),
                rating=rng.randrange(25, 51) / 10,
                ratings=rng.randrange(5, 900),
            )
        )
    return products
