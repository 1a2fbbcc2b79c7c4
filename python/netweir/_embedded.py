"""The first code that the `netweir` binary runs. It imports this package from the binary."""

from __future__ import annotations

import importlib.machinery
import marshal
import os
import site
import sys
import types

_CODES: dict[str, bytes] = marshal.loads(__import__("_embedded_package").COMPILED)
_PLACE = "<netweir>/"


class _Importer:
    """Finds and runs the package's modules."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        package, *parts = name.split(".")
        opening = "/".join([*parts, "__init__.py"])
        file = opening if opening in _CODES else "/".join(parts) + ".py"
        if package != "netweir" or file not in _CODES:
            return None
        spec = importlib.machinery.ModuleSpec(
            name,
            self,  # type: ignore[arg-type]
            origin=_PLACE + file,
            is_package=file == opening,
        )
        spec.has_location = True
        return spec

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        file = str(module.__file__).removeprefix(_PLACE)
        exec(marshal.loads(_CODES[file]), vars(module))


def _enter(environment: str) -> None:
    """Put a virtual environment's packages before the interpreter's own."""
    version = "{}.{}".format(*sys.version_info)
    packages = f"{environment}/lib/python{version}/site-packages"
    if not os.path.isdir(packages):
        warning = f"the active virtual environment is left out: this binary runs Python {version}"
        print(f"netweir: {warning}; `pip install` netweir there instead", file=sys.stderr)
        return
    before = len(sys.path)
    site.addsitedir(packages)
    added, sys.path[before:] = sys.path[before:], []
    at = next((at for at, path in enumerate(sys.path) if path.endswith("-packages")), before)
    sys.path[at:at] = added
    sys.executable = f"{environment}/bin/python"


if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)
    if active := os.environ.get("VIRTUAL_ENV"):
        _enter(active)
    sys.meta_path.insert(0, _Importer())
    sys.modules["netweir._native"] = __import__("_native")
    from netweir.__main__ import main

    main([os.readlink("/proc/self/exe")])
