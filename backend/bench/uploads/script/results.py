"""From a transcript to a report, with the conditions that the engine would state."""

import re
from datetime import UTC, datetime, timedelta
from uuid import uuid5

from pydantic import ValidationError

from backend.bench.analysis.statistics import Repeats
from backend.bench.devices.facts import Facts
from backend.bench.devices.identification import UNNAMED, identify
from backend.bench.devices.sections import Sections, label, number
from backend.bench.errors import UserError
from backend.bench.measure.conditions import Seen, blank_result, on_path
from backend.bench.measure.generators import header_bytes
from backend.bench.measure.summary import summarise
from backend.bench.results import caveats
from backend.bench.results.reports import Report, Result, Trial, is_usable
from backend.bench.tunnels import BASELINE, tunnels
from backend.bench.uploads import questions
from backend.bench.uploads.archives import load_json
from backend.bench.uploads.interpretation import Answers, Interpretation, Upload
from backend.bench.uploads.redaction import public_text
from backend.bench.uploads.script.namespaces import loopback_path, loopback_plan
from backend.bench.uploads.script.own_server import SERVER, against_server
from backend.bench.uploads.script.transcript import Series, read_series, read_transcript

# A router that has not reached a time server shows its firmware's date.
_BELIEVED_AGE = timedelta(days=30)


def interpret_transcript(upload: Upload, answers: Answers) -> Interpretation:
    sections = read_transcript(upload.data)
    measured_at = _measured_at(sections, upload.received_at)
    interview = questions.Interview(answers)
    device = _device(sections, interview)
    all_series = read_series(sections, measured_at)
    is_loopback = all(each.name != SERVER for each in all_series)
    notes = [
        f"{_title(heading.removeprefix('failed '))} gave no figure in one try: {label(public_text(text))}"
        for heading, text in sections.items()
        if heading.startswith("failed ")
    ][:50]
    measured = (
        [each for series in all_series if (each := _in_loopback(series, sections, device, upload, notes))]
        if is_loopback
        else against_server(all_series, sections, device, upload, interview)
    )
    results = []
    for result in measured:
        if not is_usable(result):
            what = _title(result.tunnel) if is_loopback else f"The {result.direction}"
            notes.append(f"{what} is left out. {result.message}")
        else:
            results.append(result)
    if not results:
        raise UserError(" ".join(["The script's text holds no figure that can be used.", *notes[:3]]))
    report = Report(created_at=measured_at or upload.received_at, results=_beside_baseline(results))
    topology = "in loopback" if is_loopback else "against an iperf3 server"
    return Interpretation(
        upload_kind="script",
        description=f"The router script, {len(results)} result{'s' * (len(results) > 1)} {topology}",
        questions=interview.questions,
        report=report if interview.is_complete else None,
        evidence={result.id: "raw-output" for result in results},
        notes=notes + interview.notes,
    )


def _title(name: str) -> str:
    return tunnels()[name].title if name in tunnels() else "The server" if name == SERVER else name[:40]


def _measured_at(sections: Sections, received_at: datetime) -> datetime | None:
    shown = datetime.fromtimestamp(number(sections["clock"], 2**33) or 0, UTC)
    return shown if received_at - _BELIEVED_AGE <= shown <= received_at else None


def _device(sections: Sections, interview: questions.Interview) -> Facts:
    probe = sections | {"tree_compatible": sections["tree_compatible"].replace("\n", "\0")}
    device = identify("".join(f"@@tunnelbench {name}\n{text}\n" for name, text in probe.items()))
    is_named = not device.model.name.startswith(f"{UNNAMED} ")
    model = questions.ask_model(interview, device.model) or device.model
    if not is_named and str(model) == str(device.model):
        interview.notes.append("The device does not say what it is. Name it, so that others can find it.")
    return device.model_copy(update={"model": model})


def _in_loopback(
    series: Series, sections: Sections, device: Facts, upload: Upload, notes: list[str]
) -> Result | None:
    name = series.name
    try:
        plan = loopback_plan(name, load_json(sections[f"tunnel {name}"].replace("\n", "")))
        (case,) = plan.cases
        path = loopback_path(case, device)
        asked = path.tunnel.evidence(path.link, path.options)
    except (ValidationError, ValueError, UserError):
        notes.append(f"{_title(name)} is left out: this site does not know it, or not with these options.")
        return None
    plan = plan.model_copy(update={"duration_s": series.duration_s, "warmup_s": series.warmup_s})
    blank = blank_result(uuid5(upload.id, f"{name} {series.direction}"), plan, case, device)
    mtu = number(sections[f"mtu {name}"], 2**16) or None
    blank = on_path(blank, path, Seen(tunnel_mtu=mtu))
    blank = blank.model_copy(update={"conditions": blank.conditions.model_copy(update={"nat": False})})
    for position, evidence in enumerate(asked, start=1):
        # The script takes the spaces off each line's end.
        answer = sections[f"evidence {name} {position}"][:2000].replace("\n", " \n") + " "
        if not re.search(evidence.pattern, answer):
            notes.append(f"{_title(name)} is left out: it did not confirm that {evidence.claim}.")
            return None
    fits_bytes = (mtu or path.link.outer_mtu) - header_bytes("tcp", 4)
    trials = [_with_packet_rate(trial, fits_bytes) for trial in series.trials]
    return summarise(blank, trials, Repeats(len(trials)))


def _with_packet_rate(trial: Trial, fits_bytes: int) -> Trial:
    if not (trial.payload_bytes and trial.throughput_bps and fits_bytes > 0):
        return trial
    payload_bytes = min(trial.payload_bytes, fits_bytes)
    rate_pps = trial.throughput_bps / (8 * payload_bytes)
    return trial.model_copy(update={"payload_bytes": payload_bytes, "packet_rate_pps": rate_pps})


def _beside_baseline(results: list[Result]) -> list[Result]:
    baseline = next((each for each in results if each.tunnel == BASELINE), None)
    return [
        caveats.with_caveat(each, caveats.BEATS_BASELINE, caveats.beats_baseline(each, baseline))
        if baseline and each.tunnel != BASELINE
        else each
        for each in results
    ]
