"""Real sites, from Debian's -doc packages. The truth is what model-written XPath finds, in lxml."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import BenchError
from .task import Page, Task

DOCS = Path("/usr/share/doc")
MOST_PAGES = 60
MOST_OTHERS = 10

#: An XPath, or that and a pattern for part of its text. In a list, the field is a list.
Query = str | tuple[str, str] | list[str]


def text_of(found: Any) -> str:
    return " ".join((found if isinstance(found, str) else found.text_content()).split())


def value(node: Any, query: Query) -> str | list[str] | None:
    if isinstance(query, list):
        return [*map(text_of, node.xpath(query[0]))]
    path, pattern = (query, "(.+)") if isinstance(query, str) else query
    match = re.search(pattern, next(map(text_of, node.xpath(path)), ""))
    return match[1].strip() if match else None


def manual(
    name: str,
    sample: str,
    like: str,
    fields: dict[str, Query],
    *,
    only: str = "/*",
    records: str = "",
    others: Sequence[str] = (),
) -> Task:
    """`like` and `others` are patterns for files beside the sample; `only` marks its kind."""

    def pages() -> list[Page]:
        import lxml.html  # type: ignore[import-untyped]

        def read(file: Path, is_other: bool = False) -> Page:
            html = file.read_text(errors="replace")
            root = lxml.html.fromstring(re.sub(r"^<\?xml.*?>", "", html))
            nodes = root.xpath(records or "/*") if not is_other and root.xpath(only) else []
            items = [{name: value(node, it) for name, it in fields.items()} for node in nodes]
            return Page(f"https://docs.test/{file.relative_to(DOCS)}", html, items)

        first = DOCS / sample
        if not first.exists():
            raise BenchError(f"{first} is missing; `make bench` installs its package")
        files = [file for file in first.parent.glob(like) if file != first]
        files = spread([file for file in files if not file.name.startswith("XREF")], MOST_PAGES)
        rest = spread([file for it in others for file in first.parent.glob(it)], MOST_OTHERS)
        alike = [page for page in map(read, [first, *files]) if page.items]
        return alike + [read(file, is_other=True) for file in rest]

    return Task(name, pages, is_listing=bool(records))


def spread(files: list[Path], most: int) -> list[Path]:
    return sorted(files)[:: -(-len(files) // most) or 1]


HEADING = ("//h1", "(.+?)¶")

TUNED_ON = [
    manual(
        "python modules",
        "python3.11/html/library/json.html",
        "*.html",
        {
            "module": "//h1//code",
            "summary": ("//h1", "— (.+)¶"),
            "source": "//p[strong='Source code:']/a",
            "previous": "//div[h4='Previous topic']/p/a",
        },
        only="//h1[contains(., ' — ')]//code",
        others=["../genindex-[A-E].html", "../search.html", "../download.html"],
    ),
    manual(
        "postgresql commands",
        "postgresql-doc-15/html/sql-abort.html",
        "sql-*.html",
        {
            "command": "//span[@class='refentrytitle']",
            "purpose": ("//div[@class='refnamediv']/p", "— (.+)"),
            "synopsis": "//div[@class='refsynopsisdiv']/pre",
            "compatibility": "//div[h2='Compatibility']/p[1]",
            "see_also": ["//div[h2='See Also']//a[@href]"],
            "next": "//a[@accesskey='n']/@href",
        },
        only="//div[@class='refentry']",
        others=["tutorial-*.html"],
    ),
    manual(
        "postgresql catalogs",
        "postgresql-doc-15/html/catalog-pg-am.html",
        "catalog-pg-*.html",
        {"column": "p[1]/code[1]", "type": "p[1]/code[@class='type']", "about": "p[2]"},
        records="//td[@class='catalog_table_entry']",
        others=["sql-drop*.html"],
    ),
    manual(
        "git commands",
        "git/html/git-add.html",
        "git-*.html",
        {
            "command": ("//h1", r"(.+)\(\d\)"),
            "purpose": ("//div[@id='header']//p", " - (.+)"),
            "synopsis": "//div[h2='SYNOPSIS']//pre",
            "description": "//div[h2='DESCRIPTION']/div/div[@class='paragraph']/p",
        },
        only="//body[@class='manpage']",
        others=["howto/*.html"],
    ),
    manual(
        "cmake variables",
        "cmake-data/html/variable/CMAKE_BUILD_RPATH.html",
        "*.html",
        {
            "name": HEADING,
            "since": ("//section[h1]/div[@class='versionadded']", r"version ([\d.]+\d)"),
            "summary": "//section[h1]/p",
            "next": "//*[h4='Next topic']/h4[.='Next topic']/following-sibling::p[1]/a",
        },
        others=["../genindex.html", "../search.html"],
    ),
    manual(
        "sqlite functions",
        "sqlite3/c3ref/close.html",
        "*.html",
        {"title": "//div[@class='nosearch']/h2", "declaration": "//blockquote/pre"},
        only="//div[@class='nosearch']/following-sibling::*[1][self::blockquote]",
        others=["../releaselog/3_3*.html"],
    ),
    manual(
        "django releases",
        "python-django-doc/html/releases/3.1.5.html",
        "[0-9]*.*.*.html",
        {
            "version": ("//div[@class='section']/h1", r"Django (\S+)"),
            "date": "//h1/following-sibling::*[1][self::p]/em",
            "fixes": ["//div[starts-with(h2, 'Bugfixes')]/ul/li"],
        },
        others=["../genindex.html", "../search.html", "../py-modindex.html"],
    ),
    manual(
        "eigen classes",
        "libeigen3-dev/html/classEigen_1_1LLT.html",
        "classEigen*[!s].html",
        {
            "class": ("//div[@class='title']/text()", "(.+?) Class"),
            "groups": ["//div[@class='ingroups']/a"],
            "summary": "//h2[.='Detailed Description']/following-sibling::div[1]/p",
        },
        others=["*-members.html", "*_source.html"],
    ),
    manual(
        "apache modules",
        "apache2-doc/manual/en/mod/mod_alias.html",
        "mod_*.html",
        {
            "module": ("//h1", "Apache Module (.+)"),
            "description": "//table[@class='module']//tr[th='Description:']/td",
            "status": "//table[@class='module']//tr[th='Status:']/td",
            "identifier": "//table[@class='module']//tr[contains(th, 'Identifier')]/td",
            "source": "//table[@class='module']//tr[contains(th, 'Source')]/td",
            "directives": ["//ul[@id='toc']/li/a"],
        },
        only="//table[@class='module']",
        others=["../howto/*.html"],
    ),
    manual(
        "apache directives",
        "apache2-doc/manual/en/mod/mod_alias.html",
        "mod_[a-d]*.html",
        {
            "directive": ("h2", r"(\S+) Directive"),
            "description": "table[1]//tr[th='Description:']/td",
            "syntax": "table[1]//tr[th='Syntax:']/td",
            "status": "table[1]//tr[th='Status:']/td",
        },
        records="//div[@class='directive-section']",
        others=["../howto/*.html"],
    ),
    manual(
        "cppreference algorithms",
        "../cppreference/doc/html/en/cpp/algorithm/fill.html",
        "*.html",
        {
            "name": "//h1",
            "header": "//tr[@class='t-dsc-header']//code",
            "parameters": ["//table[@class='t-par-begin']//tr[@class='t-par']/td[1]"],
            "returns": "//h3[span='Return value']/following-sibling::*[1][self::p]",
            "complexity": "//h3[span='Complexity']/following-sibling::*[1][self::p]",
        },
        others=["../keyword/[a-c]*.html"],
    ),
    manual(
        "octave functions",
        "octave/octave.html/Trigonometry.html",
        "[A-Z]*[a-z].html",
        {
            "name": "dt[1]//strong",
            "summary": "dd/p[1]",
        },
        records="//dl[@class='def']",
        others=["Acknowledgements.html", "Copying.html", "Preface.html"],
    ),
]

#: The learner has not been changed for these. One that it is changed for belongs above.
SET_ASIDE = [
    manual(
        "qt classes",
        "../qt5/doc/qtcore/qtimer.html",
        "q*[!s].html",
        {
            "class": ("//h1", "(.+) Class"),
            "brief": ("//h1/following-sibling::p[a='More...']", r"(.+) More\.\.\."),
            "header": "//tr[normalize-space(td[1])='Header:']/td[2]",
            "qmake": "//tr[normalize-space(td[1])='qmake:']/td[2]",
            "inherits": "//tr[normalize-space(td[1])='Inherits:']/td[2]",
        },
        only="//h1[substring-after(., ' ')='Class']",
        others=["*-members.html"],
    ),
    manual(
        "java classes",
        "libcommons-lang3-java/api/org/apache/commons/lang3/mutable/MutableInt.html",
        "../[!cf]*/[A-Z]*.html",
        {
            "class": ("//h1", "Class (.+)"),
            "package": "//div[@class='sub-title']/a",
            "about": "//section[@class='class-description']/div[@class='block']",
            "since": "//section[@class='class-description']//dt[.='Since:']/following::dd[1]",
        },
        only="//h1[starts-with(., 'Class ')]",
        others=["../*/package-summary.html"],
    ),
    manual(
        "glib functions",
        "../gtk-doc/html/glib/glib-Base64-Encoding.html",
        "glib-[A-G]*.html",
        {
            "name": "h3",
            "declaration": "pre[@class='programlisting']",
            "since": "p[@class='since']/a",
        },
        records="//div[starts-with(h2, 'Functions') or starts-with(h2, 'Types and')]/div[h3]",
        others=["glib-[bcr]*.html"],
    ),
]
