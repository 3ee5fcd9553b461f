"""Which pages may be cached, and the subject of each: the results whose arrival must redo it at once."""

import re

from django.http import HttpRequest

from backend.bench.results.categories import Category
from backend.bench.tunnels import tunnels

ANY_RESULT = "results"
# Such a page also shows jobs, regressions or the like, whose changes nobody announces.
UNANNOUNCED = "unannounced"

_OF_ANY_RESULT = {
    *("results", "result", "models", "firmware_list", "firmware", "tunnels", "finder", "studies", "study"),
    *("data", "leaderboard", "compare", "tunnel", "model", "badge"),
    *("api:list_results", "api:get_result", "api:list_models", "api:get_model"),
    *("api:get_leaderboard", "api:get_comparison"),
}
_OF_THE_LAB = {
    *("home", "activity", "regressions", "regression", "regressions_feed", "releases", "release"),
    *("api:list_regressions", "api:get_regression"),
}
ROUTES = _OF_ANY_RESULT | _OF_THE_LAB


def subjects_of_group(model_id: int, category: str) -> set[str]:
    return {
        ANY_RESULT,
        f"model {model_id}",
        f"tunnel {Category.from_key(category).tunnel}",
        f"board {category}",
    }


def subject_of_page(request: HttpRequest) -> str | None:
    """None for a page that is never cached."""
    route = request.resolver_match
    if route is None or route.view_name not in ROUTES:
        return None
    if route.view_name in _OF_THE_LAB:
        return UNANNOUNCED
    asked = {name: request.GET.get(name, "") for name in request.GET}
    match route.view_name:
        case "model" | "badge":
            subject = _model(str(route.kwargs["pk"]))
        case "api:get_model":
            subject = _model(str(route.kwargs["id"]))
        case "compare" | "api:get_comparison" if asked.get("vary") == "model":
            subject = _tunnel(asked.get("tunnel"))
        case "compare" | "api:get_comparison" | "results":
            subject = _model(asked.get("model"))
        case "api:list_results":
            subject = _model(asked.get("model_id"))
        case "leaderboard" | "api:get_leaderboard":
            subject = f"board {asked['category']}" if asked.get("category") else _tunnel(asked.get("tunnel"))
        case "tunnel":
            subject = _tunnel(route.kwargs["name"])
        case _:
            subject = None
    return subject or ANY_RESULT


def _model(text: str | None) -> str | None:
    return f"model {text}" if re.fullmatch(r"[1-9][0-9]*", text or "") else None


def _tunnel(name: str | None) -> str | None:
    return f"tunnel {name}" if name in tunnels() else None
