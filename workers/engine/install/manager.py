"""What opkg, apk and apt have in common."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from backend.bench.errors import UserError
from backend.bench.steps import Command
from workers.engine.install.jobs import Jobs
from workers.engine.ssh.connection import Output

# Names come from the device and go back into its shell, so nothing looser is taken for one.
NAME = r"[A-Za-z0-9][A-Za-z0-9_.+:-]{0,199}+"
# With the indented lines that go on from it.
_ERROR = re.compile(
    r"^(?:ERROR: |WARNING: |E: |dpkg: |Collected errors|(?:\*+ )?Failed |Signature check failed|Unknown package"
    r"|The following packages have unmet).*(?:\n[ \t].*)*",
    re.M,
)


class DownloadFailed(UserError):
    """Nothing was installed, and another way to the feeds may do better."""


class NotInFeeds(UserError):
    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    download_bytes: int
    installed_bytes: int


class Manager(ABC):
    services_script: str
    """The script that defines `install_without_services`."""
    unpacking_pattern: str
    """Finds a line that is printed before a package's first file is written."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs

    @abstractmethod
    async def plan(self, asked: list[str]) -> list[Package]:
        """All that would be added, once that is shown to fit and to change nothing that is installed."""

    @abstractmethod
    def install_command(self, asked: list[str]) -> Command:
        """Downloads everything before it unpacks anything."""

    def explain(self, output: Output) -> UserError:
        """Why a command failed that unpacked nothing."""
        return self.refused(output)

    def would_change(self, changes: list[str]) -> UserError:
        return UserError(
            f"The install would change what {self.jobs.name} already has, so nothing was installed: "
            f"{'; '.join(changes)[:500]}. Bring the device up to date yourself, then install again."
        )

    def no_size(self, name: str) -> UserError:
        return UserError(
            f"The feeds of {self.jobs.name} give no size for {name}, so it is not known to fit, and nothing was "
            "installed. Install it by hand."
        )

    def refused(self, output: Output) -> UserError:
        return UserError(
            f"The package manager of {self.jobs.name} refuses, and nothing was installed: {complaint(output)}\n"
            "Put that right on the device, and install again."
        )


def complaint(output: Output) -> str:
    """The first errors, since a package manager goes on after one, and prints pages about the rest."""
    said = re.sub(r"^@@service .*\n?", "", output.text, flags=re.M).strip()
    errors = "\n".join(dict.fromkeys(_ERROR.findall(said)))
    return errors[:600] or said[-600:] or f"exit status {output.status}"


def names_of(packages: list[Package]) -> str:
    return ", ".join(package.name for package in packages)


def read_entries(text: str) -> list[dict[str, str]]:
    """The paragraphs of a Debian-style index or status file."""
    entries = [dict(re.findall(r"^([\w-]+): (.*)$", part, re.M)) for part in text.split("\n\n")]
    return [entry for entry in entries if re.fullmatch(NAME, entry.get("Package", ""))]


def read_size(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,15}", str(value)) else None
