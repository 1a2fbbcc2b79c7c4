"""A small shop to mark pages of, and the sample editor's calls."""

import html
import json
import re

LOOPBACK = ("--allow-address", "127.0.0.1")

BOOKS = {
    "emma": ("Jane Austen", "7.50", ["classic", "romance"]),
    "dracula": ("Bram Stoker", "9.25", ["horror"]),
    "walden": ("Henry Thoreau", "4", ["nature"]),
    "ulysses": ("James Joyce", "12", ["long"]),
}


def book(name):
    """Walden's page has its author elsewhere."""
    author, price, tags = BOOKS[name]
    byline = f"<p class=author>{author}</p>"
    signed = f"<div class=signed><b>{author}</b></div>"
    return (
        f"<nav><a href=/>Home</a></nav><main class=product><h1>{name.title()}</h1>"
        f"{'' if name == 'walden' else byline}<table><tr><th>Price<td>£{price}</table>"
        f"<ul>{''.join(f'<li class=tag>{tag}' for tag in tags)}</ul>"
        f"{signed if name == 'walden' else ''}</main>"
    )


def stock(site):
    records = "".join(
        f"<li class=book><h3><a href=/books/{name}>{name.title()}</a></h3><i>£{about[1]}</i>"
        for name, about in BOOKS.items()
    )
    site["/"] = f"<title>Shop</title><h1>New books</h1><ol>{records}</ol>"
    for name in BOOKS:
        site[f"/books/{name}"] = book(name)


def sample(url, **marks):
    """A value that is text stands for a mark with just that."""
    spelt = {name: {"value": it} if isinstance(it, str) else it for name, it in marks.items()}
    return {"url": url, "given": {"group": [[name, {"one": it}] for name, it in spelt.items()]}}


def ask(daemon, what, draft, asked, project="shop"):
    return daemon.post(f"/ui/editor/{what}", {"project": project, "draft": draft, "asked": asked})


def opened(daemon, name):
    reply = daemon.get("/ui/editor", spider=name)
    assert reply.status == 200, reply.body
    return json.loads(html.unescape(re.search("data-opened='(.*?)'", reply.body.decode())[1]))
