from ninja import NinjaAPI

api = NinjaAPI(title="tunnelbench", version="1", urls_namespace="api")
