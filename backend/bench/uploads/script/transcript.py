"""Finds the script's transcript in a paste. It is a probe's sections, between a first and a last one."""

import re

from backend.bench.devices.identification.sections import Sections
from backend.bench.documents import decode
from backend.bench.errors import UserError
from backend.bench.readers.lines import plain

FORMAT = 1
# Ten times what the most tunnels and repeats give.
MAX_CHARACTERS = 1_000_000
_OWN_HEADING = re.compile(r"@@tunnelbench (?:transcript [0-9]|trial \S+ (?:up|down)load [0-9]|end [0-9])")
_FIRST = re.compile(r"@@tunnelbench transcript ([0-9]{1,9})$")
_LAST = re.compile(r"@@tunnelbench end ([0-9]{1,9})")
_AGAIN = "Copy all of it, from the line `@@tunnelbench transcript` to the line `@@tunnelbench end`."


def is_transcript(data: bytes) -> bool:
    """Also for a part of one, so that its reader can say what is missing."""
    return bool(_OWN_HEADING.search(_text(data)))


def read_transcript(data: bytes) -> Sections:
    found = dict.fromkeys(_transcripts(_text(data).splitlines()))
    if not found:
        raise UserError(f"The beginning of the script's text is missing. {_AGAIN}")
    if len(found) > 1:
        raise UserError(f"This holds {len(found)} runs of the script. Submit one at a time.")
    (text,) = found
    if len(text) > MAX_CHARACTERS:
        raise UserError("This is far longer than anything that the script prints.")
    sections = Sections.parse(text)
    if f"end {len(sections) - 1}" not in sections:
        raise UserError(f"Lines are missing from the middle of the script's text, or were added. {_AGAIN}")
    return sections


def _text(data: bytes) -> str:
    return plain(decode(data))


def _transcripts(lines: list[str]) -> list[str]:
    """Each without the indentation that its lines share."""
    whole: list[str] = []
    begun: list[str] = []
    margin = ""
    for line in filter(None, map(str.rstrip, lines)):
        if first := _FIRST.search(line):
            if int(first[1]) != FORMAT:
                raise UserError(
                    f"This text has format {first[1]}, and this site reads {FORMAT}. Run this site's script."
                )
            if begun:
                break
            begun, margin = [first[0]], line[: first.start()]
        elif begun and (last := _LAST.search(line)):
            whole.append("\n".join([*begun, last[0]]))
            begun = []
        elif begun:
            begun.append(line.removeprefix(margin) if margin.isspace() else line)
    if begun:
        raise UserError(f"The script's text is cut off before its end. {_AGAIN}")
    return whole
