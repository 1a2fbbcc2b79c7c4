"""Scrapy's item loaders, for pages and `netweir.Item`. They need the `itemloaders` package."""

from __future__ import annotations

from collections import deque
from types import MappingProxyType
from typing import Any

import itemloaders
from itemadapter import ItemAdapter
from itemadapter.adapter import DictAdapter

from netweir._native import Page
from netweir.item import Field, Item


class ItemLoader(itemloaders.ItemLoader):
    """Takes a page as `response=`, or a part of one as `selector=`."""

    def __init__(
        self,
        item: Any = None,
        selector: Any = None,
        response: Page | None = None,
        parent: itemloaders.ItemLoader | None = None,
        **context: Any,
    ) -> None:
        if selector is None and response is not None:
            selector = response.selector
        super().__init__(item, selector, parent, response=response, **context)


class _Adapter(DictAdapter):
    """Shows loaders the processors of an `Item`'s fields, which a plain dict does not have."""

    @classmethod
    def is_item(cls, item: Any) -> bool:
        return isinstance(item, Item)

    @classmethod
    def is_item_class(cls, item_class: type) -> bool:
        return issubclass(item_class, Item)

    @classmethod
    def get_field_meta_from_class(
        cls, item_class: type[Item], field_name: str
    ) -> MappingProxyType[str, Any]:
        field = item_class.fields.get(field_name)
        return MappingProxyType(field if isinstance(field, Field) else {})


ItemAdapter.ADAPTER_CLASSES = deque([_Adapter, *ItemAdapter.ADAPTER_CLASSES])
