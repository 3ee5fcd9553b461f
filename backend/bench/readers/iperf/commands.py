"""The iperf command above a run. People trim the output, and its text never shows -M or -b."""

import re
from dataclasses import replace

from backend.bench.readers.contract import Measurement, Reading

_COMMAND = re.compile(r"iperf[23]?(?:\.exe)?( -.{1,300})")
_VALUES = {
    "-c": ("client", r"[\w.:%-]{1,100}|\[\w{1,9}\]"),
    "-P": ("parallel", r"[1-9][0-9]{0,2}"),
    "-M": ("set-mss", r"[1-9][0-9]{1,3}"),
    "-b": ("bitrate|bandwidth", r"[0-9]{1,12}(?:\.[0-9]{1,6})?[kKmMgG]?"),
}
_SWITCHES = "[46RuVZNd]{0,6}"
_OPTIONS = {
    flag: re.compile(rf" (?:-{_SWITCHES}{flag[1]} ?|--(?:{long})[ =])({value})(?![\w.])")
    for flag, (long, value) in _VALUES.items()
}
_REVERSE = re.compile(rf" (?:-{_SWITCHES}R|--reverse\b)")
_LOOKED_BACK = 2000


def with_command(reading: Reading, above: str) -> Reading:
    """`above` is the text since the run before. Where the output is whole, it outranks the command."""
    commands = [each.partition(" #")[0] for each in _COMMAND.findall(above[-_LOOKED_BACK:])]
    clients = {each.strip(): each for each in commands if _OPTIONS["-c"].search(each)}
    if len(clients) != 1 or not reading.tool.startswith("iperf") or not reading.measurements:
        return reading
    (command,) = clients.values()
    said = {flag: found[1] for flag, option in _OPTIONS.items() if (found := option.search(command))}
    is_reverse = bool(_REVERSE.search(command))
    is_trimmed = not re.search(r" connected (?:to|with) |Reverse mode", reading.text)
    measurements = [_with_settings(each, reading, said) for each in reading.measurements]
    told = replace(reading, measurements=measurements)
    if is_trimmed and len(measurements) == 1 and not measurements[0].simultaneous:
        (measured,) = measurements
        if (measured.streams or 0) < int(said.get("-P", 0)):
            told = replace(
                told, outcome="failed", measurements=[], error="only some of its streams are shown"
            )
        elif reading.tool == "iperf3" and "Accepted connection" not in reading.text:
            measured = replace(measured, direction="reverse" if is_reverse else "forward")
            told = replace(told, measurements=[measured], direction_known=True)
    if told == reading and not is_trimmed:
        return reading
    # Only these options, so that the public text reads the same and gives nothing else away.
    options = [f"{flag} {value}" for flag, value in said.items()] + ["-R"] * is_reverse
    return replace(told, text=f"{reading.tool.removesuffix('2')} {' '.join(options)}\n{reading.text}")


def _with_settings(measured: Measurement, reading: Reading, said: dict[str, str]) -> Measurement:
    streams = measured.streams or int(said.get("-P", 0)) or None
    segment_bytes = int(said.get("-M", 0)) if reading.protocol == "tcp" else 0
    # iperf 2's prefixes depend on its version and their case.
    rate = said.get("-b", "0").lower() if reading.tool == "iperf3" else "0"
    offered_bps = float(rate.rstrip("kmg")) * {"k": 1e3, "m": 1e6, "g": 1e9}.get(rate[-1], 1) * (streams or 0)
    return replace(
        measured,
        streams=streams,
        payload_bytes=measured.payload_bytes or segment_bytes or None,
        offered_bps=measured.offered_bps or offered_bps or None,
    )
