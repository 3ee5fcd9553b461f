from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from backend.bench.errors import UserError
from backend.bench.openwrt.overview import Profile, products_of, read_profiles
from backend.bench.units import counted
from backend.bench.uploads import limits
from backend.inventory.services.catalogue import import_products


class Command(BaseCommand):
    help = (
        "Add the models in OpenWrt's .overview.json and profiles.json files. Doing it again changes nothing."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", type=Path, nargs="+", metavar="FILE")

    def handle(self, *arguments: Any, files: list[Path], **options: Any) -> None:
        profiles = [profile for file in files for profile in _read(file)]
        products = products_of(profiles)
        added = import_products(products)
        self.stdout.write(
            f"Read {counted(len(profiles), 'profile')}. New models: {added}. Known already: {len(products) - added}. "
            f"Left out, as not for one product: {len(profiles) - len(products)}."
        )


def _read(file: Path) -> list[Profile]:
    try:
        with file.open("rb") as opened:
            return read_profiles(opened.read(limits.UPLOAD_BYTES + 1))
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}. Nothing was stored.") from None
    except UserError as error:
        raise CommandError(f"{file}: {error}\nNothing was stored.") from None
