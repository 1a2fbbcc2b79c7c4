"""A generated shop: a home page, paginated listings and product pages, the same on every run."""

import hashlib
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import WORK, BenchError
from .pages import pages
from .products import Product, catalogue

__all__ = ["ROOT", "Product", "catalogue", "check", "generate"]

ROOT = WORK / "sites" / "shop"


def generate() -> None:
    """Writes the shop, unless this same generator already has."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *here.glob("templates/*")])
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    stamp = ROOT / "generator.txt"
    if stamp.exists() and stamp.read_text() == digest:
        return
    print("generating the shop", file=sys.stderr)
    shutil.rmtree(ROOT, ignore_errors=True)
    for path, html in pages():
        file = ROOT / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(html, encoding="utf-8")
    stamp.write_text(digest)


def check(items: Sequence[Mapping[str, Any]], products: Sequence[Product]) -> None:
    """Raises unless the items are exactly what the pages of these products say."""
    if len(items) != len(products):
        raise BenchError(f"gave {len(items)} items for {len(products)} products")
    by_sku = {item.get("sku"): item for item in items}
    for product in products:
        if (item := by_sku.get(product.sku)) != product.item():
            raise BenchError(f"gave {item} where the page says {product.item()}")
