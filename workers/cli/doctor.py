import json
import sys
import textwrap
from dataclasses import asdict

import click

from workers.ops.doctor.findings import Finding

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}
WIDTH = 110


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def doctor(as_json: bool) -> None:
    """Say what is wrong with this installation, and the cure.

    It changes nothing, and contacts only the database and Redis. Give it the same TUNNELBENCH_ variables as
    the site. The exit status is 1 if a check has failed; a warning alone leaves it 0.
    """
    from workers.ops.doctor.checks import run_checks  # imports Django, which --help can do without

    findings = run_checks()
    outcomes = [each.outcome for each in findings]
    worst = next(each for each in ("failed", "warning", "ok") if each in [*outcomes, "ok"])
    if as_json:
        click.echo(json.dumps({"outcome": worst, "findings": [asdict(each) for each in findings]}, indent=2))
    else:
        for finding in findings:
            _show(finding)
        counts = [f"{each}: {outcomes.count(each)}" for each in COLOURS if each in outcomes]
        click.echo(f"\n{', '.join(counts)}")
    sys.exit(1 if worst == "failed" else 0)


def _show(finding: Finding) -> None:
    head, margin = f"{finding.outcome:8} {finding.check:11} ", 21
    paragraphs = [finding.text, *([f"Cure: {finding.cure}"] if finding.cure else [])]
    for paragraph in paragraphs:
        # A path or a command must stay whole, to be copied.
        for line in textwrap.wrap(paragraph, WIDTH - margin, break_long_words=False, break_on_hyphens=False):
            click.echo(click.style(head, fg=COLOURS[finding.outcome]) + line)
            head = " " * margin
