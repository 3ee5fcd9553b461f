"""Answers strangers from memory while the site is busy. A quiet site makes every page afresh."""

import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.contrib.messages.storage.cookie import CookieStorage
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase

from backend.common.middleware import takes_gzip
from backend.public.caching.listening import Listener
from backend.public.caching.store import Key, Page, Store
from backend.public.caching.subjects import UNANNOUNCED, subject_of_page

# However fast new results arrive, a busy site makes a page no more often than this.
SHORTEST_LIFE_S = 1
UNANNOUNCED_LIFE_S = 2
# For what a page shows beside its subject, such as the counts in a menu.
USUAL_LIFE_S = 30
LONGEST_LIFE_S = 300
# The share of its time that a process spends on pages which it could have taken from the cache.
SPARE_SHARE = 0.1
MOST_SPARE_S = 4
PATIENCE_S = 2
_HARMLESS_VARIANTS = {"", "accept-encoding", "cookie"}


class SpareTime:
    """Threads race for it, which costs no more than one page too many or too few."""

    def __init__(self) -> None:
        self._used_up_at = time.monotonic() - MOST_SPARE_S / SPARE_SHARE

    def left_s(self) -> float:
        return min(MOST_SPARE_S, (time.monotonic() - self._used_up_at) * SPARE_SHARE)

    def spend(self, seconds: float) -> None:
        self._used_up_at = time.monotonic() - (self.left_s() - seconds) / SPARE_SHARE


class PageCache:
    """It must stand outside the middleware that sets cookies, to see them."""

    def __init__(self, respond: Callable[[HttpRequest], HttpResponseBase]) -> None:
        if not settings.PAGE_CACHE_MB:
            raise MiddlewareNotUsed
        self.store = Store(settings.PAGE_CACHE_MB * 10**6)
        self.spare_time = SpareTime()
        self.listener = Listener()
        self._unstarted = threading.Lock()
        self._respond = respond

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.method != "GET" or not _is_stranger(request):
            return self._respond(request)
        key = Key(f"{request.scheme}://{request.get_host()}{request.get_full_path()}", takes_gzip(request))
        page = self.store.get(key)
        if page is None:
            # It may be one that is never cached, and those must not wait for each other.
            return self._make(request, key)
        if self._is_quiet():
            return self._make_in_spare_time(request, key)
        if self._is_good(page):
            is_due = time.monotonic() - page.begun_at > USUAL_LIFE_S and self.spare_time.left_s() > 0
            if is_due:
                with self.store.turn_to_make(key, patience_s=0) as is_ours:
                    if is_ours:
                        return self._make_in_spare_time(request, key)
            return _answer(page)
        with self.store.turn_to_make(key, patience_s=PATIENCE_S):
            page = self.store.get(key)
            return _answer(page) if page and self._is_good(page) else self._make(request, key)

    def _is_good(self, page: Page) -> bool:
        if self.listener.is_void(page.begun_at):
            return False
        age_s = time.monotonic() - page.begun_at
        if age_s < SHORTEST_LIFE_S:
            return True
        if page.subject == UNANNOUNCED:
            return age_s < UNANNOUNCED_LIFE_S
        return age_s < LONGEST_LIFE_S and not self.listener.has_changed(page.subject, page.begun_at)

    def _is_quiet(self) -> bool:
        return self.spare_time.left_s() > MOST_SPARE_S / 2

    def _make_in_spare_time(self, request: HttpRequest, key: Key) -> HttpResponseBase:
        started = time.monotonic()
        response = self._make(request, key)
        # One stalled page must not use up the next minutes.
        self.spare_time.spend(min(time.monotonic() - started, MOST_SPARE_S / 4))
        return response

    def _make(self, request: HttpRequest, key: Key) -> HttpResponseBase:
        begun_at = time.monotonic()
        response = self._respond(request)
        subject = subject_of_page(request)
        if subject and isinstance(response, HttpResponse) and _is_for_anyone(response):
            self.store.replace(key, Page(subject, begun_at, dict(response.headers), response.content))
            # Not before, since no thread survives gunicorn's fork.
            if self._unstarted.acquire(blocking=False):
                self.listener.start()
        else:
            self.store.replace(key, None)
        return response


def _is_stranger(request: HttpRequest) -> bool:
    personal_cookies = {settings.SESSION_COOKIE_NAME, CookieStorage.cookie_name}
    return "HTTP_AUTHORIZATION" not in request.META and personal_cookies.isdisjoint(request.COOKIES)


def _is_for_anyone(response: HttpResponse) -> bool:
    """A page that holds a CSRF token always sets its cookie."""
    variants, rules = (
        {word.strip() for word in response.get(name, "").lower().split(",")}
        for name in ("Vary", "Cache-Control")
    )
    return (
        response.status_code == 200
        and not response.cookies
        and variants <= _HARMLESS_VARIANTS
        and rules.isdisjoint({"private", "no-store", "no-cache"})
    )


def _answer(page: Page) -> HttpResponse:
    age_s = int(time.monotonic() - page.begun_at)
    return HttpResponse(page.content, headers=page.headers | {"Age": str(age_s)})
