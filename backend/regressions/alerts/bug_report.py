"""A bug report in Markdown, under the headings of OpenWrt's bug report form.

Every value passes through `markdown_text` or `_fenced`, so that it stays text.
"""

import re
from collections.abc import Iterable, Sequence

from backend.common.tables import markdown_text
from backend.inventory.models import Image
from backend.regressions.alerts.evidence import Differences
from backend.regressions.alerts.summaries import VIRTUAL_NOTE, FindingSummary, RegressionSummary
from backend.regressions.metrics import WORKS, noun
from backend.results.export import reproduction_of, to_result

# GitHub takes 65,536 characters, and a new release changes every package.
MOST_ROWS = 40
_FINDING_TITLES = ("Tunnel", "Traffic", "Figure", "Before", "After", "Change", "95% interval")
_IMAGE_KINDS: dict[str, str] = {
    Image.Source.OFFICIAL: "Official downloaded image",
    Image.Source.ASU: "Official packages, in an image from Attended Sysupgrade",
    Image.Source.UPLOAD: "Self-built image",
}


def bug_report(summary: RegressionSummary, baseline: str, others: Differences) -> str:
    regression, line = summary.regression, summary.findings[0]
    image = regression.first_after.image
    target = line.result.firmware.target or (image.target if image else "")
    builds = f"Last build before: {regression.last_before}. First build after: {regression.first_after}."
    sections = {
        "Describe the bug": _texts(
            summary.sentence,
            VIRTUAL_NOTE * regression.virtual,
            summary.fixed_in and f"It is fixed in {summary.fixed_in}.",
        ),
        "OpenWrt version": _texts(f"{regression.first_after.revision} ({regression.first_after.version})"),
        "OpenWrt target/subtarget": _texts(target or "Unknown"),
        "Device": _texts(summary.model),
        "Image kind": _texts(_IMAGE_KINDS[image.source] if image else "Unknown"),
        "Steps to reproduce": _steps(summary),
        "Actual behaviour": [_table(_FINDING_TITLES, list(map(_cells, summary.standing_findings)))],
        "Expected behaviour": _texts(
            f"It works, as on {summary.old}."
            if line.finding.metric == WORKS and line.finding.before
            else f"The figures of {summary.old}."
        ),
        "Additional info": [
            *_texts(baseline),
            *_texts(builds, summary.range_note),
            *([f"Commits: <{summary.commits.url}>"] if summary.commits else []),
            *_others(others),
            f"Measured by tunnelbench: <{summary.url}>",
        ],
    }
    return "\n\n".join(part for title, parts in sections.items() for part in (f"### {title}", *parts)) + "\n"


def _cells(line: FindingSummary) -> list[str]:
    figure = noun(line.finding.metric)
    return [line.tunnel, line.traffic, figure, line.before, line.after, line.size, line.interval]


def _steps(summary: RegressionSummary) -> list[str]:
    line = summary.findings[0]
    way = reproduction_of(to_result(line.result))
    parts = _texts(
        f"Measure {line.tunnel} ({line.traffic}) on {summary.old}, then on {summary.new}.", *way.gaps
    )
    if way.plan_yaml:
        parts += [
            "With `tunnelbench measure repeat.yaml --testbed testbed.yaml`:",
            _fenced(way.plan_yaml, "yaml"),
        ]
    if way.blocks:
        parts += [
            "<details><summary>By hand</summary>",
            "Run these as root. The addresses, the ports `WAN` and `LAN`, and each key in `<…>` are placeholders.",
        ]
        for block in way.blocks:
            parts += [*_texts(f"{block.purpose}, on the {block.place}:"), _fenced(block.text, "sh")]
        parts.append("</details>")
    return parts


def _others(others: Differences) -> list[str]:
    tables = {"Also changed": others.conditions, "Router's CPU": others.cpu, "Package": others.packages}
    return [
        *_texts(f"What else differs between the runs on {others.between}:"),
        *(_table([title, "Before", "After"], rows) for title, rows in tables.items() if rows),
        *_texts(
            f"Unchanged: {', '.join(others.same)}." if others.same else "",
            f"Not recorded for both: {', '.join(others.unrecorded)}." if others.unrecorded else "",
        ),
    ]


def _texts(*paragraphs: str) -> list[str]:
    # A colon before a space is harmless, and its backslash would only litter the text.
    escaped = (re.sub(r"\\:(?= |$)", ":", markdown_text(each)) for each in paragraphs if each)
    # At the start of a line, these signs would begin a list or a rule.
    return [re.sub(r"^([-+])|^(\d+)([.)])(?= |$)", r"\2\\\1\3", each) for each in escaped]


def _table(titles: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows[:MOST_ROWS]]
    table = "\n".join(f"| {' | '.join(map(markdown_text, line))} |" for line in lines)
    return table + f"\n\nAnd {len(rows) - MOST_ROWS} more, on the page below." * (len(rows) > MOST_ROWS)


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"
