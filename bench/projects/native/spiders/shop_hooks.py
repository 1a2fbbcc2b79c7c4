from shop import Shop


class Pipeline:
    def process_item(self, item, spider):
        return item


class Middleware:
    def process_request(self, request, spider):
        return None

    def process_response(self, request, page, spider):
        return page


class ShopHooks(Shop):
    name = "shop_hooks"
    pipelines = [Pipeline]
    middlewares = [Middleware]
