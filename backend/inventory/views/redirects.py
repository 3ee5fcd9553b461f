"""Keeps the addresses of a model working after it was merged into another."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from backend.inventory.models import HardwareModel

View = Callable[..., HttpResponse]


def follows_merges(view: View) -> View:
    """For a view that takes a model's id in its path, or as `?model=`."""

    @wraps(view)
    def following(request: HttpRequest, **path: Any) -> HttpResponse:
        asked = request.GET.getlist("model")
        if asked and (heirs := _heirs(asked)):
            query = request.GET.copy()
            query.setlist("model", [heirs.get(each, each) for each in asked])
            return redirect(f"{request.path}?{query.urlencode()}", permanent=True)
        try:
            return view(request, **path)
        except Http404:
            old = str(path.get("pk"))
            if not (heir := _heirs([old]).get(old)):
                raise
        return redirect(request.get_full_path().replace(old, heir, 1), permanent=True)

    return following


def _heirs(ids: list[str]) -> dict[str, str]:
    keys = [f"id:{each}" for each in ids if each.isdecimal()]
    rows = HardwareModel.objects.shown().filter(keys__overlap=keys).values_list("pk", "former_ids")
    return {str(old): str(pk) for pk, former_ids in rows for old in former_ids}
