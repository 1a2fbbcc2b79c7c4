"""A site of three large documents: a 50 MB XML feed, a million-row CSV file and a full sitemap."""

import hashlib
import sys
from pathlib import Path

from . import WORK

ROOT = WORK / "sites" / "feeds"
NODES = 106_000
ROWS = 1_000_000
URLS = 50_000

ITEM = """\
<item>
  <title>Product {n} &amp; its case</title>
  <link>https://shop.example/catalogue/product-{n}.html</link>
  <description><![CDATA[<p>Hand-made in a café on the weir, number {n} of a long run. It comes with
  a case, a spare strap and <b>two years</b> of repairs, sent within a week.</p>]]></description>
  <pubDate>Mon, 02 Mar 2026 09:30:00 GMT</pubDate>
  <g:id>{n}</g:id>
  <g:price>{price} EUR</g:price>
  <g:availability>in stock</g:availability>
</item>
"""


def price(n: int) -> str:
    return f"{n % 500}.{n % 100:02}"


def generate() -> None:
    """Writes the feeds, unless this same generator already has."""
    digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    stamp = ROOT / "generator.txt"
    if stamp.exists() and stamp.read_text() == digest:
        return
    print("generating the feeds", file=sys.stderr)
    ROOT.mkdir(parents=True, exist_ok=True)
    (ROOT / "page.html").write_text("<!doctype html><title>A page</title>")
    with (ROOT / "feed.xml").open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write('<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel>\n')
        file.writelines(ITEM.format(n=n, price=price(n)) for n in range(NODES))
        file.write("</channel></rss>\n")
    with (ROOT / "feed.csv").open("w", encoding="utf-8") as file:
        file.write("id,title,price,stock,note\n")
        file.writelines(f'{n},Product {n},{price(n)},{n % 40},"café, case"\n' for n in range(ROWS))
    stamp.write_text(digest)


def write_sitemap(site: str) -> None:
    """Its URLs are absolute, so it is written once the site has a port."""
    entry = "<url><loc>{}/page.html?id={}</loc><lastmod>2026-03-02</lastmod></url>\n"
    (ROOT / "sitemap.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n'
        + "".join(entry.format(site, n) for n in range(URLS))
        + "</urlset>\n"
    )
