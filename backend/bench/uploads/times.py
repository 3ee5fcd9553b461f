"""Routers' clocks are often years off."""

from datetime import UTC, datetime, timedelta

_EARLIEST = datetime(2001, 1, 1, tzinfo=UTC)
# A time that names no zone may be this far ahead.
_AHEAD = timedelta(hours=14)


def possible_time(stated: datetime | None, received_at: datetime) -> datetime | None:
    """An impossible time is an unknown one."""
    if stated is None:
        return None
    stated = stated if stated.tzinfo else stated.replace(tzinfo=UTC)
    return stated if _EARLIEST <= stated <= received_at + _AHEAD else None
