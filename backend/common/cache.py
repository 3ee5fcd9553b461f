"""A cache that outlasts Redis being away, since logging in counts its failures there."""

from functools import partialmethod
from typing import Any

from django.core.cache.backends.base import BaseCache
from django.core.cache.backends.locmem import LocMemCache
from django.core.cache.backends.redis import RedisCache
from redis.exceptions import RedisError


class RedisOrMemoryCache(BaseCache):
    """Without Redis each process counts by itself, so limits on logging in are looser but still hold."""

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        super().__init__(params)
        self._redis = RedisCache(location, params)
        self._memory = LocMemCache(location, {})

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        try:
            return getattr(self._redis, method)(*arguments, **options)
        except RedisError:
            return getattr(self._memory, method)(*arguments, **options)

    # Django's other methods are built on these.
    get: Any = partialmethod(_call, "get")
    set: Any = partialmethod(_call, "set")
    add: Any = partialmethod(_call, "add")
    touch: Any = partialmethod(_call, "touch")
    delete: Any = partialmethod(_call, "delete")
    clear: Any = partialmethod(_call, "clear")
