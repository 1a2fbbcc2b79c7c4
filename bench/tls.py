"""What the shop needs to be served over TLS: a certificate, and its pages compressed beforehand."""

import gzip
import shutil
import subprocess
from collections.abc import Sequence

from . import WORK, BenchError, shop

ROOT = WORK / "sites" / "shop-gzip"
FOLDER = WORK / "tls"
AUTHORITY = FOLDER / "authority.pem"
CERTIFICATE = FOLDER / "site.pem"
KEY = FOLDER / "site.key"


def compress_shop() -> None:
    """Compressing each reply would make nginx the slowest part."""
    stamp, made_from = ROOT / "generator.txt", (shop.ROOT / "generator.txt").read_text()
    if stamp.exists() and stamp.read_text() == made_from:
        return
    shutil.rmtree(ROOT, ignore_errors=True)
    for page in shop.ROOT.rglob("*.html"):
        plain = ROOT / page.relative_to(shop.ROOT)
        plain.parent.mkdir(parents=True, exist_ok=True)
        plain.hardlink_to(page)
        plain.with_suffix(".html.gz").write_bytes(gzip.compress(page.read_bytes(), 6))
    stamp.write_text(made_from)


def certify(addresses: Sequence[str]) -> None:
    FOLDER.mkdir(exist_ok=True)
    new = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ",".join(f"IP:{address}" for address in addresses)
    for options in [
        f"-subj /CN=authority -keyout authority.key -out {AUTHORITY.name}",
        f"-subj /CN=site -keyout {KEY.name} -out {CERTIFICATE.name} "
        f"-CA {AUTHORITY.name} -CAkey authority.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ]:
        command = f"{new} {options}".split()
        done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchError(f"openssl failed: {done.stderr}")
