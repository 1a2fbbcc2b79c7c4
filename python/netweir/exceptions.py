"""The exceptions that Scrapy has too, where its users look for them."""

from netweir.errors import CloseSpider, DropItem, IgnoreRequest

__all__ = ["CloseSpider", "DropItem", "IgnoreRequest"]
