"""Makes Portia projects, and imports them."""

import json


def field(name, selector, attribute="content", within="item", required=False, **more):
    data = {"attribute": attribute, "field": name, "required": required}
    data["extractors"] = more.pop("extractors", {})
    annotation = {"id": f"{name}-{selector}", "container_id": within, "data": {"d": data}}
    return annotation | {"selector": selector, "selection_mode": "auto"} | more


def container(selector, id="item", within=None, schema="book", **more):
    annotation = {"id": id, "container_id": within, "item_container": True, "schema_id": schema}
    return annotation | {"selector": selector, "siblings": 0} | more


def sample(url, html, *annotations, **more):
    plugins = {"annotations-plugin": {"extracts": annotations}}
    given = {"url": url, "version": "0.13.0b37", "scrapes": "book", "page_type": "item"}
    return given | {"original_body": html, "plugins": plugins} | more


def write(root, spider, *samples, name="shop", **files):
    """Each keyword is a JSON file at the top. Pages get their own files, as in Portia."""
    contents = {f"{key}.json": json.dumps(value, indent=1) for key, value in files.items()}
    contents[f"spiders/{name}.json"] = json.dumps(spider, indent=1)
    for number, given in enumerate(samples):
        bodies = {key: it for key, it in given.items() if key.endswith("_body") and it}
        rest = {key: it for key, it in given.items() if key not in bodies}
        contents[f"spiders/{name}/s{number}.json"] = json.dumps(rest, indent=1)
        contents |= {f"spiders/{name}/s{number}/{key}.html": it for key, it in bodies.items()}
    for path, text in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


class Importer:
    def __init__(self, project, source):
        self.project, self.source = project, source

    def __call__(self, spider, *samples, **files):
        """What the command prints."""
        ran = self.project.run("import-portia", write(self.source, spider, *samples, **files))
        assert ran.status == 0 and not ran.stderr, ran.stderr
        return ran.stdout

    def crawl(self, *args, name="shop", env=None):
        ran = self.project.run("crawl", name, "-s", "throttle=False", *args, env=env)
        assert ran.status == 0, ran.stderr
        return ran

    def written(self):
        files = (it for it in self.project.root.rglob("*") if it.is_file())
        return {str(it.relative_to(self.project.root)): it.read_text() for it in files}
