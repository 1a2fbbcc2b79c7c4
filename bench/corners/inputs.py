"""The pages, projects and files of the rows."""

import io
import json
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from .. import SOURCE, WORK
from ..programs import Program
from ..sites import ROOTS

SITE = ROOTS["corners"]
SPIDERS = SOURCE / "projects/corners/spiders.py"

SCRAPY_FILES = {
    "scrapy.cfg": "[settings]\ndefault = crawlers.settings\n",
    "crawlers/__init__.py": "",
    "crawlers/settings.py": (SOURCE / "projects/on_scrapy/crawlers/settings.py").read_text()
    + 'SPIDER_MODULES = ["spiders"]\n',
    "crawlers/realtime.py": (SOURCE / "projects/on_scrapy/crawlers/realtime.py").read_text(),
    "spiders/__init__.py": "",
    "EGG-INFO/entry_points.txt": "[scrapy]\nsettings = crawlers.settings\n",
    "EGG-INFO/PKG-INFO": "Metadata-Version: 1.0\nName: project\nVersion: 1.0\n",
}

SPIDER = 'class Shop{i}(lib.Spider):\n    name = "shop{i}"\n'
CONTRACT = '''
    def product{i}(self, page):
        """
        @url SITE_URL/page.html?{i}
        @scrapes title
        """
        return {{"title": page.css("h1::text").get()}}
'''

Files = Mapping[str, str]


def write(root: Path, files: Files) -> Path:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def stock(site: str, rows: int = 200) -> None:
    """Writes the site. `rows` is the length of the listing and robots.txt, and the feeds' width."""
    urls = [f"{site}/page.html?{i}" for i in range(200)]
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    rules = "".join(f"Disallow: /p*/{i}$\nAllow: /shelf/{i}\n" for i in range(rows // 2))
    files = {
        "page.html": "<h1>Lamp</h1>",
        "login.html": "<form action=page.html><input name=user><input type=password name=pin>",
        "links.html": "".join(f'<a href="{url}">Lamp</a>' for url in urls),
        "sitemap.xml": f"<urlset>{entries}</urlset>",
        "robots.txt": f"User-agent: *\n{rules}",
        "listing.html": listing(rows),
        "shelf/index.html": "<h1>Shelf</h1>",
        "wide.csv": "".join(
            ",".join(f"{row}{i}" for i in range(rows)) + "\n" for row in "abcdefgh"
        ),
        "wide.xml": f"<feed>{('<item>' + '<cell>x</cell>' * rows + '</item>') * 8}</feed>",
    }
    write(SITE, files)


def listing(rows: int) -> str:
    cards = (f"<li class=lamp><h3>Lamp {i}</h3><p class=price>£{i}.50</p>" for i in range(rows + 3))
    return f"<html><body><h1>Lamps</h1><ul>{''.join(cards)}</ul></body></html>"


def for_program(program: Program, files: Files, site: str = "") -> Files:
    library = "scrapy" if program.project == "on_scrapy" else "netweir"
    own = {
        name: text.replace("LIBRARY", library).replace("SITE_URL", site)
        for name, text in files.items()
    }
    return {**own, **(SCRAPY_FILES if library == "scrapy" else {})}


def folder(name: str, files: Files) -> Path:
    root = WORK / "corners" / name
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    return write(root, files)


def egg(program: Program, files: Files) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in for_program(program, files).items():
            archive.writestr(name, text)
    return packed.getvalue()


def spiders(_: int = 0) -> Files:
    return {"spiders/corners.py": SPIDERS.read_text()}


def module(text: str) -> str:
    return f"import LIBRARY as lib\n{text}"


def one_spider(_: int = 0) -> Files:
    return spider_files(1)


def spider_files(count: int) -> Files:
    return {f"spiders/shop{i}.py": module(SPIDER.format(i=i)) for i in range(count)}


def spiders_in_a_file(count: int) -> Files:
    return {"spiders/shops.py": module("".join(SPIDER.format(i=i) for i in range(count)))}


def helper_files(count: int) -> Files:
    helpers = {f"spiders/parts/part{i}.py": f"SIZE = {i}\n" * 20 for i in range(count)}
    return {**one_spider(), **helpers}


def data_files(count: int) -> Files:
    data = {f"spiders/data/{i}.txt": f"Lamp {i}\n" * 1000 for i in range(count)}
    return {**one_spider(), **data}


def contracts(count: int) -> Files:
    callbacks = "".join(CONTRACT.format(i=i) for i in range(count))
    fast = "    settings = lib.Settings(throttle=False) if hasattr(lib, 'Settings') else None\n"
    return {"spiders/shop0.py": module(SPIDER.format(i=0) + fast + callbacks)}


def portia(rows: int = 5, spiders: int = 1) -> Files:
    def annotation(name: str, selector: str, within: str | None, **more: object) -> object:
        return {"id": name, "selector": selector, "container_id": within, **more}

    def field(name: str, selector: str) -> object:
        return annotation(
            name, selector, "lamp", data={"d": {"attribute": "content", "field": name}}
        )

    extracts = [
        annotation("all", "ul", None, item_container=True),
        annotation("lamp", "ul > li", "all", item_container=True, repeated=True),
        field("name", "li > h3"),
        field("price", "li > .price"),
    ]
    sample = {"url": "http://shop.test/", "original_body": listing(rows), "scrapes": "lamp"}
    sample_file = json.dumps(sample | {"plugins": {"annotations-plugin": {"extracts": extracts}}})
    files = {"spiders/settings.py": ""}
    for i in range(spiders):
        files[f"portia/spiders/shop{i}.json"] = json.dumps({"start_urls": [sample["url"]]})
        files[f"portia/spiders/shop{i}/listing.json"] = sample_file
    return files
