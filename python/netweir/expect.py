"""What a good run looks like."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class Expect:
    """A run that misses any of these is failed, and keeps its items.

    `items` is the fewest items, and `fields` the share of them that must fill each field.
    `error_share` is the largest share of requests that may end in an error, and `drop` the largest
    fall in items, as a share, from the last finished job with the same arguments.
    """

    def __init__(
        self,
        items: int | None = None,
        fields: Mapping[str, float] | None = None,
        error_share: float = 0.5,
        drop: float | None = None,
    ) -> None:
        if not (items is None or (type(items) is int and items >= 0)):
            raise ValueError(f"Expect's items must be a whole number of 0 or more, not {items!r}")
        if not (fields is None or hasattr(fields, "items")):
            raise TypeError('Expect\'s fields must map names to shares, as in {"price": 0.95}')
        self.items = items
        self.fields = {name: _share(f"share for {name}", n) for name, n in (fields or {}).items()}
        self.error_share = _share("error_share", error_share)
        self.drop = None if drop is None else _share("drop", drop)

    def __repr__(self) -> str:
        return f"Expect({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _share(name: str, value: object) -> float:
    if isinstance(value, (int, float)) and 0 <= value <= 1:
        return float(value)
    raise ValueError(f"Expect's {name} must be from 0 to 1, not {value!r}")
