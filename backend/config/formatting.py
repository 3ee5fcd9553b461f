"""Template filters and tags that every page has. Unknown reads as unknown, never as zero."""

import re
from datetime import datetime

from django import template
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from backend.bench import plans, units
from backend.bench.schema import Scalar

register = template.Library()

UNKNOWN = SafeString('<span class="muted">unknown</span>')
_BACKTICKED = re.compile(r"`([^`\n]+)`")

# A template hands a filter "" for what it could not look up.
Number = float | str | None


@register.filter
def known(value: object, unit: str = "") -> object:
    if value is None or value == "":
        return UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return f"{text} {unit}" if unit else text


@register.filter
def rate(rate_bps: Number) -> str:
    return units.format_rate(rate_bps) if isinstance(rate_bps, int | float) else UNKNOWN


@register.filter
def size(count_bytes: Number) -> str:
    return units.format_bytes(int(count_bytes)) if isinstance(count_bytes, int | float) else UNKNOWN


@register.filter
def duration(seconds: Number) -> str:
    return units.format_duration(seconds) if isinstance(seconds, int | float) else UNKNOWN


@register.filter
def milliseconds(time_ms: Number) -> str:
    return f"{units.three_digits(time_ms)} ms" if isinstance(time_ms, int | float) else UNKNOWN


@register.filter
def moment(when: datetime | None) -> str:
    if not when:
        return UNKNOWN
    return format_html('<time datetime="{}">{}</time>', when.isoformat(), f"{when.day} {when:%b %Y, %H:%M}")


@register.filter
def with_code(message: object) -> str:
    """Escape a message, and show what it has in backticks as code."""
    parts = _BACKTICKED.split(str(message))
    marked = (format_html("<code>{}</code>" if index % 2 else "{}", part) for index, part in enumerate(parts))
    return format_html_join("", "{}", ((part,) for part in marked))


@register.simple_tag
def tunnel_name(name: str, options: dict[str, Scalar] | None = None) -> str:
    label = plans.tunnel_label(name, options or {})
    return format_html('<span class="tunnel" data-tunnel="{}">{}</span>', name, label)


@register.simple_tag
def badge(state: str, label: str = "") -> str:
    return format_html('<span class="badge {}">{}</span>', state, label or state.capitalize())


@register.simple_tag
def virtual_badge(virtual: bool) -> str:
    if not virtual:
        return ""
    return SafeString(
        '<span class="badge virtual" title="A virtual machine or a namespace, not hardware">Virtual</span>'
    )


@register.simple_tag(takes_context=True)
def section_link(context: template.Context, url_name: str, label: str) -> str:
    url = reverse(url_name)
    # The page for a server error is drawn without a request.
    request = context.get("request")
    if request and request.path.startswith(url):
        return format_html('<a href="{}" aria-current="true">{}</a>', url, label)
    return format_html('<a href="{}">{}</a>', url, label)
