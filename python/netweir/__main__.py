"""The `netweir` command."""

from __future__ import annotations

import signal
import sys

from netweir import _native

# Unlike `-m netweir`, this leaves the current directory out of the import path.
_AGAIN = "import sys; sys.path[:] = filter(None, sys.path); import netweir.__main__ as m; m.main()"


def main(relaunch: list[str] | None = None) -> None:
    """Run the command line and exit. `relaunch` is the command that starts this program again."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.main(sys.argv[1:], relaunch or [sys.executable, "-c", _AGAIN])


if __name__ == "__main__":
    main()
