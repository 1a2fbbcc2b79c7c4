"""Items with declared fields, which may be queries."""

from __future__ import annotations

import contextlib
import copy

from netweir import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re as regex
    from collections.abc import Callable
    from typing import Any, ClassVar, TypeVar

    AnyItem = TypeVar("AnyItem", bound="Item")


def number(text: str | None, decimal: str | None = None) -> float | None:
    """The one number in text such as `1.299,00 €`; None for None.

    `decimal` is "." or ",". Without it, text that can be read in two ways raises `ValueError`.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    if not (text is None or isinstance(text, str)):
        raise TypeError(f"number() takes text, as .get() gives, not {type(text).__name__}")
    return None if text is None else _native.amount(text, decimal)


_NATIVE: dict[object, str] = {None: "str", str: "str", int: "int", float: "float", number: "number"}
# Both cost less than `super()`, and the first, which does for a new key, far less than the second.
_add, _put = dict.setdefault, dict.__setitem__


class Extractor:
    """One field of an `Item`, made by `css` or `xpath`."""

    def __init__(
        self,
        language: str,
        query: str,
        *,
        re: str | regex.Pattern[str] | None = None,
        into: Callable[[str], object] | None = None,
        all: bool = False,
        strip: bool = False,
        default: object = None,
        required: bool = False,
    ) -> None:
        if not (into is None or callable(into)):
            raise TypeError(f"into= takes a function or a type such as float, not {into!r}")
        native = _NATIVE.get(into)
        self.into = None if native else into
        self.all = all
        self.required = required
        self.default = [] if all and default is None else default
        pattern = None if re is None else pattern_source(re)
        self.compiled = _native.Field(
            language, query, pattern, native or "str", (all, strip, required), self.default
        )


def pattern_source(pattern: str | regex.Pattern[str]) -> str:
    """A pattern as text, with the flags of a compiled one written into it."""
    if isinstance(pattern, str):
        return pattern
    bits = {"i": 2, "m": 8, "s": 16, "x": 64, "a": 256}
    flags = "".join(letter for letter, bit in bits.items() if pattern.flags & bit)
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


def css(query: str, **options: Any) -> Any:
    """A field from a CSS query. Options: `re`, `into`, `all`, `strip`, `default`, `required`."""
    return Extractor("css", query, **options)


def xpath(query: str, **options: Any) -> Any:
    """A field from an XPath query. It has the options of `css`."""
    return Extractor("xpath", query, **options)


class Field(dict[str, "Any"]):
    """A field that a callback fills. It holds any metadata; `serializer` is applied on output."""


_FIELDS = (Field, Extractor)


class Item(dict[str, "Any"]):
    """A dict whose class names its fields. With any `Field()` among them, it takes no other key."""

    fields: ClassVar[dict[str, Extractor | Field]] = {}
    _extractors: ClassVar[dict[str, Extractor]] = {}
    _serializers: ClassVar[dict[str, Callable[[Any], object]]] = {}
    _closed: ClassVar[bool] = False
    _takes_values_as_found: ClassVar[bool] = False
    _shape: ClassVar[_native.Shape]

    def __init_subclass__(cls) -> None:
        own = {name: f for name, f in vars(cls).items() if isinstance(f, _FIELDS)}
        # Taken off the class, so that a field called `items` or `values` hides no method.
        for name in own:
            delattr(cls, name)
        cls.fields = {}
        for base in reversed(cls.__bases__):
            cls.fields |= base.fields if issubclass(base, Item) else {}
        cls.fields |= own
        # Most are a bare `Field()`, which is false and has nothing to read.
        described = {name: f for name, f in cls.fields.items() if f}
        plain = {name: f for name, f in described.items() if isinstance(f, Field)}
        cls._extractors = {name: f for name, f in described.items() if isinstance(f, Extractor)}
        cls._serializers = {name: f["serializer"] for name, f in plain.items() if "serializer" in f}
        cls._closed = len(cls._extractors) < len(cls.fields)
        if any("input_processor" in f or "output_processor" in f for f in plain.values()):
            # A loader from `itemloaders` itself would otherwise pass over them without a word.
            with contextlib.suppress(ModuleNotFoundError):
                import netweir.loader  # noqa: F401
        compiled = [(name, field.compiled) for name, field in cls._extractors.items()]
        cls._shape = _native.Shape(cls.__name__, compiled)
        cls._takes_values_as_found = cls._is_native()

    def __init__(self, *args: Any, **values: Any) -> None:
        if args or values:
            self.update(*args, **values)

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self.fields and self._closed:
            hint = _native.suggestion(str(name), list(self.fields))
            raise KeyError(f"{type(self).__name__} has no field {name!r}{hint}")
        if _add(self, name, value) is not value:
            _put(self, name, value)

    def update(self, *args: Any, **values: Any) -> None:
        """As a dict's, with each key checked."""
        for name, value in dict(*args, **values).items():
            self[name] = value

    def setdefault(self, name: str, default: Any = None) -> Any:
        """As a dict's, with the key checked."""
        if name not in self:
            self[name] = default
        return self[name]

    def __ior__(self: AnyItem, other: Any) -> AnyItem:  # type: ignore[misc, override]
        self.update(other)
        return self

    def copy(self: AnyItem) -> AnyItem:
        """An item of the same class with the same values."""
        return copy.copy(self)

    def deepcopy(self: AnyItem) -> AnyItem:
        """The same, with the values copied too."""
        return copy.deepcopy(self)

    def _serialized(self) -> dict[str, Any]:
        values = dict(self)
        for name in self._serializers.keys() & values.keys():
            values[name] = self._serializers[name](values[name])
        return values

    @classmethod
    def extract(cls: type[AnyItem], page: _native.Page | _native.Selector) -> AnyItem | None:
        """The item on a page, or inside one element of it; None if a required field is missing."""
        item, problems, lack = cls._gather(page)
        if problems:
            raise ValueError(problems[0])
        return None if lack else item

    @classmethod
    def _gather(
        cls: type[AnyItem], page: _native.Page | _native.Selector
    ) -> tuple[AnyItem, list[str], str | None]:
        """The item, the values that could not be converted, and what it lacks to be kept."""
        values, problems = cls._shape.extract(getattr(page, "_page", page))
        if cls._takes_values_as_found and None not in values:
            item = cls.__new__(cls)
            dict.update(item, zip(cls._extractors, values))  # noqa: B905
            return item, problems, None
        item, lack = cls(), None
        for (name, field), found in zip(cls._extractors.items(), values, strict=True):
            value = found
            if field.into and found is not None:
                try:
                    value = [*map(field.into, found)] if field.all else field.into(found)
                except Exception as error:
                    value = None
                    cause = f"{type(error).__name__}: {error}"
                    problems.append(f"field {cls.__name__}.{name}: {found!r:.80} gave {cause}")
            if value is None and field.required:
                lack = lack or f"required field {cls.__name__}.{name} is missing"
            item[name] = copy.copy(field.default) if value is None else value
        return item, problems, lack

    @classmethod
    def _is_plain(cls) -> bool:
        """Whether `_gather` gives what `extract` would."""
        owner = next(base for base in cls.__mro__ if "extract" in vars(base))
        return owner is Item

    @classmethod
    def _is_native(cls) -> bool:
        """Whether the engine can make the item with no help from Python."""
        subclasses = cls.__mro__[: cls.__mro__.index(Item)]
        hooked = any({"__init__", "__setitem__"} & vars(base).keys() for base in subclasses)
        converts = any(field.into for field in cls._extractors.values())
        return cls._is_plain() and not hooked and not converts

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value
