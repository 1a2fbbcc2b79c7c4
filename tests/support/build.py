"""Where the build is."""

import contextlib
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
#: The variable names an installed command to test instead.
NETWEIR = Path(os.environ.get("TESTED_COMMAND", BUILD / "netweir"))
#: Put this on the import path to get the package with the built library in it.
MODULE_PATH = BUILD / "python"


def link_module():
    library = BUILD / "libnetweir.so"
    if not library.exists():
        raise RuntimeError(f"{library} is missing: run `make test` or `cargo build` first")
    package = MODULE_PATH / "netweir"
    package.mkdir(parents=True, exist_ok=True)
    links = {source.name: source for source in (ROOT / "python/netweir").iterdir()}
    for name, source in {**links, "_native.abi3.so": library}.items():
        with contextlib.suppress(FileExistsError):
            (package / name).symlink_to(os.path.relpath(source, package))
