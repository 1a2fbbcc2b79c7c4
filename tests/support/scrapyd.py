"""Eggs, and calls in Scrapyd's protocol."""

import io
import textwrap
import zipfile

import requests

from support.daemon import PATIENCE


def zipped(files):
    """A ZIP file. A name is text or a `ZipInfo`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def egg_of(site, **spiders):
    """An egg of Netweir spiders. Each keyword is a file, as for the `serve` fixture."""
    head = f"import netweir; SITE = {site.url!r}\n"
    return zipped({f"spiders/{n}.py": head + textwrap.dedent(s) for n, s in spiders.items()})


class Scrapyd:
    """Calls whatever listens on the port."""

    def __init__(self, server):
        self.server = server

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server.port}"

    def send(self, method, path, **options):
        return requests.request(method, self.url + path, timeout=PATIENCE, **options)

    def get(self, endpoint, **query):
        return self.send("GET", f"/{endpoint}.json", params=query).json()

    def post(self, endpoint, **form):
        return self.send("POST", f"/{endpoint}.json", data=form).json()

    def upload(self, egg, version, project="shop"):
        form = {"project": project, "version": version}
        return self.send("POST", "/addversion.json", data=form, files={"egg": egg})

    def deploy(self, egg, version, project="shop"):
        reply = self.upload(egg, version, project).json()
        assert reply["status"] == "ok", reply

    def schedule(self, spider, project="shop", **form):
        reply = self.post("schedule", project=project, spider=spider, **form)
        assert reply["status"] == "ok", reply
        return reply["jobid"]

    def items(self, spider, **form):
        """Those of a job that has run well on our daemon."""
        job = self.server.wait(self.schedule(spider, **form))
        assert job["state"] == "finished", self.server.log(job["id"])
        return self.server.items(job["id"])
