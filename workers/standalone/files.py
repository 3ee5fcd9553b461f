"""Reads what `measure` is given: a plan, a testbed file and its key."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

import asyncssh
import click

from backend.bench.devices.testbeds import Testbed
from backend.bench.documents import MAX_DOCUMENT_BYTES, decode, read_document, validate
from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.common.files import read_file
from backend.common.installation.presets import presets

# RSA first: it is the one type that every Dropbear accepts.
DEFAULT_KEYS = ("~/.ssh/id_rsa", "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa")
KEY_BITS = 3072


def load_plan(preset_or_path: str) -> Plan:
    if preset_or_path in presets():
        return presets()[preset_or_path]
    path = Path(preset_or_path)
    if not path.suffix and "/" not in preset_or_path and not path.exists():
        raise UserError(
            f"There is no preset or file {preset_or_path!r}. The presets are: {', '.join(presets())}."
        )
    return read_document(
        Plan,
        read_file(path, MAX_DOCUMENT_BYTES, "the plan"),
        f"The plan {path}",
        name=path.stem[:100] or "plan",
    )


def with_changes(plan: Plan, changes: Mapping[str, int | None]) -> Plan:
    given = {name: value for name, value in changes.items() if value is not None}
    return validate(Plan, plan.model_dump() | given, "With these options, the plan") if given else plan


def load_testbed(path: Path) -> tuple[Testbed, asyncssh.SSHKey]:
    testbed = read_document(
        Testbed, read_file(path, MAX_DOCUMENT_BYTES, "the testbed file"), f"The testbed file {path}"
    )
    if testbed.key_file:
        return testbed, load_key(path.parent / _expanded(testbed.key_file))
    return testbed, load_key(default_key_file(f"{path} names no key_file"))


def default_key_file(why_wanted: str, *, may_make: bool = False) -> Path:
    for candidate in map(_expanded, DEFAULT_KEYS):
        if candidate.is_file():
            return candidate
    path = _expanded(DEFAULT_KEYS[0])
    question = f"There is no key in ~/.ssh. Make {path}, without a passphrase?"
    if may_make and sys.stdin.isatty() and click.confirm(question, default=True, err=True):
        _make_key(path)
        return path
    raise UserError(f"{why_wanted}, and there is no key in ~/.ssh. Make one with `ssh-keygen -t rsa`.")


def _make_key(path: Path) -> None:
    key = asyncssh.generate_private_key("ssh-rsa", key_size=KEY_BITS)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        # A public half that is there already would belong to another key.
        with path.with_suffix(".pub").open("xb") as public:
            public.write(key.export_public_key())
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as private:
            private.write(key.export_private_key())
    except OSError as error:
        raise UserError(f"Cannot write {error.filename or path}: {error.strerror}.") from None


def _expanded(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UserError(f"{text} is in the home folder of an unknown user. Give its whole path.") from None


def load_key(path: Path) -> asyncssh.SSHKey:
    text = decode(read_file(path, MAX_DOCUMENT_BYTES, "the key file")).replace("\r\n", "\n")
    if "PRIVATE KEY" not in text:
        if text.startswith("PuTTY"):
            raise UserError(f"{path} is a PuTTY key. Export it from PuTTYgen as an OpenSSH key.")
        hint = (
            "Name the private key, without .pub."
            if text.startswith(("ssh-", "ecdsa-"))
            else "Check key_file."
        )
        raise UserError(f"{path} is not a private key. {hint}")
    try:
        return asyncssh.import_private_key(text)
    except ValueError as error:
        if "passphrase" not in str(error).lower():
            raise UserError(f"The key in {path} is damaged, or of an unknown kind: {error}.") from None
    if not sys.stdin.isatty():
        raise UserError(
            f"{path} has a passphrase, and there is no terminal to ask for it. Use a key without one."
        )
    try:
        return asyncssh.import_private_key(
            text, click.prompt(f"Passphrase for {path}", hide_input=True, err=True)
        )
    except ValueError:
        raise UserError(f"That is not the passphrase of {path}.") from None
