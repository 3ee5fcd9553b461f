from pathlib import Path

import click


def _answers(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{malformed[0]!r} is not KEY=VALUE, such as tunnel=wireguard.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


@click.command()
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "--site",
    required=True,
    envvar="TUNNELBENCH_SITE_URL",
    show_envvar=True,
    metavar="URL",
    help="Its address.",
)
@click.option(
    "--token",
    envvar="TUNNELBENCH_TOKEN",
    show_envvar=True,
    metavar="TOKEN",
    help="With the scope submit. Other users of this computer can see a command's options.",
)
@click.option("--token-file", type=click.Path(path_type=Path), metavar="FILE", help="Holds the token.")
@click.option(
    "--answer",
    "answers",
    multiple=True,
    callback=_answers,
    metavar="KEY=VALUE",
    help="Answers one of the site's questions. Repeat it for each.",
)
@click.option("--yes", is_flag=True, help="Send it without asking, under CC0.")
@click.option("--draft", is_flag=True, help="Stop at the link to the private draft.")
@click.option("--json", "as_json", is_flag=True, help="Print the submission as the API gives it.")
def submit(
    file: Path,
    site: str,
    token: str | None,
    token_file: Path | None,
    answers: dict[str, str],
    yes: bool,
    draft: bool,
    as_json: bool,
) -> None:
    """Send a report, a tool's output or a table to a site.

    FILE may be - for standard input. The site makes a private draft, and nothing is public until you agree.
    Submitting the same file again stores nothing new.
    """
    if yes and draft:
        raise click.UsageError("Give either --yes or --draft.")
    # These import requests and rich, which --help can do without.
    from workers.standalone.api_client import ApiClient
    from workers.standalone.submit import find_token, read_upload, submit_and_print

    data = read_upload(file)
    client = ApiClient(site, lambda: find_token(token, token_file))
    submit_and_print(client, data, answers, yes=yes, stop_at_draft=draft, as_json=as_json)
