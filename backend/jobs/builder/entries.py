"""One field of the form with what was entered in it, kept as text so that a mistake is not lost."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from django.http import QueryDict

from backend.bench.schema import Scalar
from backend.jobs.builder.fields import PlanField, word_for

_SEPARATORS = re.compile(r"[\s,;\[\]]+")
_INTEGER = re.compile(r"[-+]?[0-9](_?[0-9]){0,30}")
_DECIMAL = re.compile(r"[-+]?[0-9]{0,30}\.[0-9]{1,30}")


@dataclass
class Entry:
    about: PlanField
    words: list[str] = field(default_factory=list)
    """The ticked choices in their order, or else the one text that was typed."""

    @classmethod
    def of_value(cls, about: PlanField, value: Any) -> Self:
        if value is None or (value == about.default and not about.takes_several):
            return cls(about)
        words = [word_for(each) for each in (value if isinstance(value, list) else [value])]
        return cls(about, list(dict.fromkeys(words)) if about.choices else [", ".join(words)])

    @classmethod
    def posted(cls, about: PlanField, data: QueryDict, prefix: str) -> Self:
        name = prefix + about.name
        words = [each.replace("\r\n", "\n") for each in data.getlist(name) if each.strip()]
        if not (about.choices and about.takes_several):
            return cls(about, words[-1:])
        # A browser sends ticks in the page's order, and a design takes the first value for the low level.
        order = data.get(f"{name}.order", "").split()
        return cls(about, list(dict.fromkeys([*(each for each in order if each in words), *words])))

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def choices(self) -> list[str]:
        """With any that the schema does not know, which the plan's refusal will then name."""
        return list(dict.fromkeys([*self._meanings, *self.words]))

    @property
    def values(self) -> list[Scalar]:
        words = self.words
        if self.about.takes_several and not self.about.choices:
            words = list(filter(None, _SEPARATORS.split(self.text)))
        return [self._meaning(word) for word in words]

    @property
    def _meanings(self) -> dict[str, Scalar]:
        null = [None] if self.about.takes_null else []
        return {word_for(each): each for each in [*self.about.choices, *null]}

    def _meaning(self, word: str) -> Scalar:
        if word in self._meanings:
            return self._meanings[word]
        if self.about.type != "string" and _INTEGER.fullmatch(word.strip()):
            return int(word)
        if self.about.type != "string" and _DECIMAL.fullmatch(word.strip()):
            return float(word)
        return word


def stated(entries: list[Entry]) -> dict[str, Any]:
    """As a plan states them: what is empty is left out, and one value needs no list."""
    found = {entry.about.name: entry.values for entry in entries}
    return {
        name: values[0] if len(values) == 1 and values[0] is not None else values
        for name, values in found.items()
        if values
    }
