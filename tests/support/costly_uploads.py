"""For each kind of upload, those within the limits that cost the most to read."""

import gzip
import io
import json
import re
import zipfile
from functools import cache
from uuid import UUID

from backend.bench.uploads import limits
from backend.common.installation.paths import ROOT
from tests.support.interpreting import tcp_run
from tests.support.tables import as_csv, as_markdown, as_xlsx
from tests.support.tool_output import capture

RELEASE = ROOT / "tests/formats/releases/0.1.0"
MEASURED = json.loads((RELEASE / "measured-report.json").read_text())
ANSWERS = {
    "model": "Example Gateway 9",
    "firmware": "OpenWrt 23.05.5",
    "tunnel": "wireguard",
    "topology": "loopback",
    "traffic": "tcp",
    "direction": "upload",
    "runs_differ": "no",
}
"""To whatever these uploads are asked."""


@cache
def costliest():
    """By name, a file's name and its bytes."""
    return {name: (file_name, make()) for name, (file_name, make) in MAKERS.items()}


def packed(text):
    return gzip.compress(text.encode(), compresslevel=1, mtime=0)


def report_of(results, **fields):
    numbered = [each | {"id": str(UUID(int=number))} for number, each in enumerate(results, start=1)]
    return json.dumps(MEASURED | {"results": numbered} | fields, ensure_ascii=False, separators=(",", ":"))


def typed_result(**fields):
    return {
        "measured_at": "2026-01-01T12:00:00Z",
        "virtual": False,
        "model": {"name": "Example Gateway 9"},
        "firmware": {"distribution": "OpenWrt", "version": "23.05.5"},
        "topology": "forwarding",
        "tunnel": "wireguard",
        "traffic": "tcp",
        "direction": "upload",
        "status": "ok",
        "throughput_bps": 94e6,
    } | fields


def trial(number=1, **fields):
    started = {"number": number, "started_at": "2026-01-01T12:00:00Z"}
    return started | {"status": "ok", "tool": "iperf3", "throughput_bps": 94e6} | fields


def _another_run(output, number):
    cookie = f"{number:036}".translate(str.maketrans("0123456789", "abcdefghij"))
    return re.sub(
        r'(?<="cookie":\t")\w+', cookie, re.sub(r'(?<="local_port":\t)\d+', str(10000 + number), output)
    )


def _engine_report():
    """The most trials, of the engine's own, with as many intervals as make them the most that unpacks."""
    result = MEASURED["results"][0]
    (first,) = result["trials"]
    interval = re.search(r'(?s)(?<="intervals":\t\[).*?\n\t\t\}', first["raw_output"])[0]
    first = first | {"raw_output": first["raw_output"].replace(interval, ", ".join([interval] * 5))}
    each_bytes = len(report_of([result | {"trials": [first] * 12}]))
    count = min(limits.UNPACKED_BYTES // each_bytes, limits.ALL_TRIALS // 12)
    trials = [
        first | {"number": number % 12 + 1, "raw_output": _another_run(first["raw_output"], number)}
        for number in range(12 * count)
    ]
    return packed(report_of(result | {"trials": trials[12 * each :][:12]} for each in range(count)))


def _many_models():
    results = (
        typed_result(model={"name": f"Gateway {each}"}, firmware={"distribution": f"Linux {each}"})
        for each in range(limits.RESULTS)
    )
    return report_of(results).encode()


def _many_trials():
    """With as many cores as the objects that are left, and in each result a trial that no summary follows from."""
    cores = [{"busy_percent": 50}] * (limits.ALL_OBJECTS // limits.ALL_TRIALS - 9)
    trials = [trial(each + 1, load={"router": {"cores": cores}}) for each in range(limits.ALL_TRIALS // 1000)]
    return report_of([typed_result(trials=trials)] * 1000).encode()


def _many_samples():
    samples = [each / 8 for each in range(limits.ENTRIES["rtt_samples_ms"] - 100)]
    trials = [trial(each + 1, rtt_samples_ms=samples) for each in range(limits.VALUES // limits.LINES - 1)]
    return packed(report_of([typed_result(trials=trials)]))


def _many_caveats():
    def caveats(result):
        texts = (f"{result} {each} {'Something odd. ' * 105}" for each in range(limits.ENTRIES["caveats"]))
        return [{"code": text[:20], "text": text} for text in texts]

    return packed(report_of(typed_result(caveats=caveats(each)) for each in range(300)))


def largest_plan():
    """A sixteenth of the most combinations is the most cases."""
    switches = ("link_tso", "link_gso", "link_gro", "tunnel_tso", "tunnel_gso", "tunnel_gro")
    settings = dict.fromkeys(switches, (True, False)) | {"link_mtu": [1500, 1600], "ip_version": [4, 6]}
    return {
        "name": "largest",
        "description": "A plan. " * 250,
        "tunnels": ["wireguard"],
        "settings": [settings | {"tunnel_mtu": [*range(1300, 1331)]}],
        "traffic": [{"kind": "ping"}],
        "design": {"factors": [*settings], "fraction": 16},
        "repeats": 100,
        "duration_s": 1,
    }


def _iperf3_json():
    run = capture("iperf3-3.12-udp-bidir.json")
    return packed("".join(_another_run(run, each) for each in range(limits.RESULTS)))


def _iperf3_text():
    rows = "".join(
        f"[  5]  {each}.00-{each + 1}.00  sec  11.2 MBytes  94.0 Mbits/sec    0    245 KBytes\n"
        for each in range(limits.LINES // limits.RESULTS - 10)
    )
    heading = "[ ID] Interval           Transfer     Bitrate         Retr  Cwnd\n"
    runs = (
        tcp_run(94, 10000 + each).replace("- - ", f"{heading}{rows}- - ", 1) for each in range(limits.RESULTS)
    )
    return "".join(runs).encode()


def _pings():
    count = limits.LINES // 20 - 5
    return "".join(
        "PING 10.9.0.1 (10.9.0.1) 56(84) bytes of data.\n"
        + "".join(
            f"64 bytes from 10.9.0.1: icmp_seq={each} ttl=64 time={run + 1}.5 ms\n" for each in range(count)
        )
        + f"\n--- 10.9.0.1 ping statistics ---\n{count} packets transmitted, {count} received, 0% packet loss\n"
        + f"rtt min/avg/max/mdev = {run + 1}.5/{run + 1}.5/{run + 1}.5/0.000 ms\n"
        for run in range(20)
    ).encode()


def _transcript():
    """Its trials are padded to the length that a transcript may have."""
    text = (RELEASE / "transcript.txt").read_text()
    hosts = 900_000 // text.count('"version"') // len('"10.9.0.1",')
    return text.replace(
        '"version"', f'"hosts":{json.dumps(["10.9.0.1"] * hosts, separators=",:")},"version"'
    ).encode()


def _flent():
    series = {f"TCP upload::{each}": {"UNITS": "Mbits/s", "MEAN_VALUE": 9.4} for each in range(12)}
    samples = [
        {"t": 1700000000.25 + each / 5, "val": 9.412345678901, "dur": 0.200000001}
        for each in range(limits.TOOL_VALUES // 85)
    ]
    metadata = {"FLENT_VERSION": "2.1.1", "NAME": "tcp_12up", "LENGTH": 8000, "SERIES_META": series}
    return packed(json.dumps({"metadata": metadata, "raw_values": dict.fromkeys(series, samples)}))


def _rows(columns, note):
    header = ["Model", "SoC", "Firmware", "Tunnel", "Throughput (Mbit/s)", "Date", "Note"]
    rows = [
        [
            f"Acme R{each}",
            f"MT{each}",
            "OpenWrt 24.10.0",
            "wireguard",
            each + 0.5,
            "2025-03-31",
            f"{each} {note}",
        ]
        for each in range(limits.RESULTS)
    ]
    return [row + [""] * (columns - len(header)) for row in [header, *rows]]


def workbook_with(part, before, filling, encoding="utf-8"):
    """A small one, with more in one of its parts."""
    file = io.BytesIO()
    small = zipfile.ZipFile(io.BytesIO(as_xlsx([["Model", "Throughput (Mbit/s)"], ["Acme R1", 94]])))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as book:
        for name in small.namelist():
            text = small.read(name).decode()
            book.writestr(
                name, text.replace(before, filling + before).encode(encoding) if name == part else text
            )
    return file.getvalue()


def _filled(unit):
    return unit * ((limits.UNPACKED_BYTES - 5000) // len(unit.encode()))


def _with_outputs(unit, characters, count):
    trials = [
        trial(each + 1, raw_output=f"{each}\n" + unit * (characters // len(unit))) for each in range(count)
    ]
    return packed(report_of([typed_result(trials=trials)]))


def _unread_output():
    """The figure is borne out at once, so only the checks on sending read the rest."""
    (first,) = MEASURED["results"][0]["trials"]
    output = first["raw_output"] + ("\n" + "= 1 " * 100) * 2000
    trials = [first | {"number": each + 1, "raw_output": output} for each in range(38)]
    return packed(report_of([MEASURED["results"][0] | {"trials": trials}]))


def _padded_flent():
    """The most values, each with a name of its own. The prompt, the bell and `nan` each cause a copy of the text."""
    values = ",".join(f'"{each:030}":"{each:030}"' for each in range(limits.TOOL_VALUES // 2 - 100))
    series = '{"TCP upload":{"UNITS":"Mbits/s","MEAN_VALUE":9.4}}'
    head = '{"metadata":{"FLENT_VERSION":"2","LENGTH":nan,"SERIES_META":' + series + '},"results":{'
    return packed("$ cat \a\n" + head + values + "}}\n$ ")


SHEET = "xl/worksheets/sheet1.xml"
_NOTE = "From gw.example.org (10.9.0.1). " * 15
MAKERS = {
    "engine-report": ("report.json.gz", _engine_report),
    "many-models": ("report.json", _many_models),
    "many-trials": ("report.json", _many_trials),
    "many-samples": ("report.json.gz", _many_samples),
    "many-caveats": ("report.json.gz", _many_caveats),
    "unread-output": ("report.json.gz", _unread_output),
    "largest-plan": ("report.json", lambda: report_of([typed_result()], plan=largest_plan()).encode()),
    "padded-flent": ("tcp_upload.flent.gz", _padded_flent),
    "iperf3-json": ("runs.json.gz", _iperf3_json),
    "iperf3-text": ("runs.txt", _iperf3_text),
    "pings": ("pings.txt", _pings),
    "transcript": ("transcript.txt", _transcript),
    "flent": ("tcp_12up.flent.gz", _flent),
    "csv": ("table.csv", lambda: as_csv(_rows(100, _NOTE)).encode()),
    "markdown": ("table.md", lambda: as_markdown(_rows(100, _NOTE)).encode()),
    "xlsx": ("table.xlsx", lambda: as_xlsx(_rows(100, _NOTE))),
}
REFUSED = {
    "cores": (
        "names and values",
        lambda: packed(
            report_of([typed_result(load={"router": {"cores": [{"busy_percent": 1}] * 1_500_000}})])
        ),
    ),
    "caveat": (
        "2,000",
        lambda: packed(report_of([typed_result(caveats=[{"code": "a", "text": _filled("a ")}])])),
    ),
    "nested-objects": (
        "100",
        lambda: packed(
            '{"format":1,"results":[],'
            + ",".join(f'"{each}":{{"k{each}":"ab"}}' for each in range(370_000))
            + "}"
        ),
    ),
    "empty-lists": (
        "names and values",
        lambda: packed('{"metadata":{"FLENT_VERSION":[' + _filled("[],") + "[]]}}"),
    ),
    "slow-redaction": ("CPU time", lambda: _with_outputs("--- ", 490_000, 64)),
    "short-lines": ("CPU time", lambda: _with_outputs("a@\n", 8_000_000, 3)),
    "empty-rows": ("8 MiB", lambda: packed("Model,Throughput (Mbit/s)\nAcme R1,94\n" + _filled(",\n"))),
    "utf-16-sheet": (
        "too many cells",
        lambda: workbook_with(SHEET, "</sheetData>", "<row/>" * 2_500_000, "utf-16"),
    ),
    "workbook-views": (
        "beside its cells",
        lambda: workbook_with("xl/workbook.xml", "</bookViews>", "<workbookView/>" * 290_000),
    ),
}
"""By name, words of the refusal and a maker. Each is within the limits on bytes."""
