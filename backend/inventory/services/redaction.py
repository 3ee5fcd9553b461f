"""Only operators read how devices are reached. Text is stored whole, and redacted for each reader."""

from functools import cached_property

from backend.accounts.models import User
from backend.bench.uploads.redaction import without_access
from backend.inventory.models import Device

_PRIVATE = ("address", "user", "namespace", "jump_address", "jump_user", "jump_namespace")


class Redactor:
    """For one answer to one reader."""

    def __init__(self, reader: User) -> None:
        self._reader = reader

    def apply(self, text: str) -> str:
        return without_access(text, self._names) if text and not self._reader.is_operator else text

    @cached_property
    def _names(self) -> set[str]:
        """Less devices' own names, which members know them by."""
        rows = list(Device.objects.values_list("name", *_PRIVATE))
        return {name for row in rows for name in row[1:]} - {row[0] for row in rows}
