"""What the database says of the installation."""

import pgtrigger
from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db import connection

from backend.accounts import mail
from backend.accounts.models import User
from backend.accounts.second_factor import unguarded_operators
from backend.bench.errors import UserError
from backend.bench.units import some_of
from backend.common import migration_state
from backend.common.encryption import cipher
from backend.common.installation.secrets import ENCRYPTION_KEYS, secret_path
from backend.common.installation.variables import MAIN_SITE
from backend.inventory.models import Device, Image, LabKey
from backend.inventory.services import images, workers
from backend.inventory.services.encryption import encrypted_fields
from backend.notifications.models import Alert
from backend.regressions.models import Subscription
from backend.results.aggregates import refresh
from workers.ops.backups.database import find_pg_dump
from workers.ops.doctor.findings import Findings, check, failed, ok, skipped, warning
from workers.upstream.downloads import read_keys

PREPARE = "Start the site with `tunnelbench up`, or run `tunnelbench prepare`."


@check("migrations", otherwise="The database fits this version.")
def check_migrations() -> Findings:
    unknown, lacking = migration_state.difference()
    if unknown:
        text = f"The database is from a newer release: it has the migration {'.'.join(min(unknown))}."
        cure = "Upgrade tunnelbench on this machine, or restore a backup from before the upgrade."
        yield failed(text, cure)
    elif lacking:
        text = f"Migrations are pending: {some_of(['.'.join(each) for each in sorted(lacking)])}."
        yield failed(text, PREPARE)


@check("triggers", otherwise="The database's triggers are in place.")
def check_triggers() -> Findings:
    """Without them nothing fails, but the public figures stop following the results."""
    faulty = [
        trigger.get_uri(table)
        for table, trigger in pgtrigger.registered()
        if trigger.get_installation_status(table) != ("INSTALLED", True)
    ]
    if faulty:
        cure = "Run `tunnelbench manage pgtrigger install`. The public pages may lack what changed meanwhile."
        text = f"These triggers are missing, changed or switched off: {some_of(faulty)}."
        yield failed(text, cure)


@check("backups")
def check_backups() -> Findings:
    try:
        yield ok(f"{find_pg_dump(connection.get_database_version()[0])} can back up this database.")
    except UserError as error:
        yield warning("No backup can be made on this machine.", str(error))


@check("keys", otherwise="The encryption keys decrypt all that is stored.")
def check_keys() -> Findings:
    if not LabKey.objects.filter(state=LabKey.State.CURRENT).exists():
        yield failed("The lab has no SSH key yet.", PREPARE)
        return
    try:
        keys = cipher()
    except UserError:
        yield skipped("It needs the encryption keys.")
        return
    unreadable = []
    for table, field in encrypted_fields():
        for pk, value in table._default_manager.values_list("pk", field).iterator(chunk_size=10):
            try:
                if value:
                    keys.decrypt(bytes(value))
            except InvalidToken:
                unreadable.append(f"{table._meta.verbose_name} {pk}")
    if unreadable:
        cure = (
            "Add the key that was in use to the end of that file. If it is lost, see docs/how-to/backups.md."
        )
        text = f"No key in {secret_path(ENCRYPTION_KEYS)} decrypts {some_of(unreadable)}."
        yield failed(text, cure)


@check("images")
def check_images() -> Findings:
    if settings.LAB_SITE != MAIN_SITE:
        yield skipped("The main site's machine keeps them.")
        return
    kept = list(Image.objects.filter(is_kept=True).defer("packages"))
    if lost := [image.sha256[:12] for image in kept if not _has_file(image)]:
        yield failed(
            f"These kept images have no file of the right size in {images.path_of(kept[0]).parent}: {some_of(lost)}.",
            "Restore that folder from a backup, or upload them again at /images/.",
        )
    else:
        yield ok(f"Every kept image has its file ({len(kept)}).")


def _has_file(image: Image) -> bool:
    path = images.path_of(image)
    return path.is_file() and path.stat().st_size == image.size_bytes


@check("operator")
def check_operators() -> Findings:
    if User.objects.filter(is_operator=True, is_active=True).exists():
        yield ok("There is an operator.")
    else:
        cure = "Run `tunnelbench manage createsuperuser`, log in, and mark an active operator under /admin/."
        yield failed("No operator can log in.", cure)
    if names := list(unguarded_operators().values_list("username", flat=True)):
        text = (
            f"These operators have no second factor, so a password is root on every device: {some_of(names)}."
        )
        yield warning(text, "Each can set one up under Account.")


@check("alerts", otherwise="An operator can be mailed, and no alert waits.")
def check_alerts() -> Findings:
    """A lab may do without a mail server, and a trial with only the virtual lab without any mail."""
    hardware = Device.objects.filter(model__virtual=False).exclude(state=Device.State.RETIRED)
    is_at_stake = bool(settings.EMAIL_URL) or hardware.exists()
    for problem in mail.mail_problems():
        has_failed = is_at_stake and problem != mail.NO_SERVER
        yield (failed if has_failed else warning)(problem.text, problem.cure)
    if titles := list(Alert.objects.filter(acknowledged_at=None).values_list("title", flat=True)):
        cure = "Read them on the lab page, and acknowledge them there."
        yield warning(f"No operator has acknowledged: {some_of(titles)}.", cure)


@check("workers", otherwise="No site has a device in service.")
def check_workers() -> Findings:
    in_use = workers.sites_with_devices()
    for site in workers.sites():
        if site.is_served:
            yield ok(f"The site {site.name} is served, with {site.slots} slots.")
        elif site.name in in_use:
            cure = f"Start the site, or `tunnelbench serve jobs` with TUNNELBENCH_LAB_SITE={site.name}. See its log."
            yield failed(f"The site {site.name} is not served. {site.problem}", cure)


@check("upkeep", otherwise="The sweep is running.")
def check_upkeep() -> Findings:
    status, backlog = workers.upkeep(), refresh.backlog()
    if status.problem:
        text = "The sweep is not running, so crashed jobs are not resumed and no checks start."
        yield failed(text, "See that `beat`, `upkeep` and Redis are up.")
    if backlog > refresh.SMALL_BACKLOG:
        text = f"{backlog} changes to results are not yet on the public pages."
        cure = "After an import or an upgrade, wait. If the number does not fall, see the log of `upkeep`."
        yield warning(text, cure)


@check("devices", otherwise="No device is quarantined.")
def check_devices() -> Findings:
    if names := list(Device.objects.filter(state=Device.State.QUARANTINED).values_list("name", flat=True)):
        cure = "Each one's page says why. Mend it, probe it and release it there."
        yield warning(f"Quarantined: {some_of(names)}.", cure)


@check("nightly", otherwise="No subscription lacks a setting.")
def check_nightly() -> Findings:
    watching = Subscription.objects.filter(is_active=True).exclude(channels=[])
    if settings.LAB_SITE != MAIN_SITE or not watching.exists():
        return
    if not settings.DOWNLOAD_URL:
        text = "A subscription watches for new builds, but no download server is named."
        yield failed(text, "Set TUNNELBENCH_DOWNLOAD_URL.")
    keys, problems = read_keys(settings.USIGN_KEYS)
    for problem in problems:
        yield warning(problem, "Replace that file, or remove it.")
    if not keys and watching.filter(allows_unsigned=False).exists():
        text = f"There is no trusted signing key in {settings.USIGN_KEYS}, so no signature can be checked."
        yield failed(text, "Put OpenWrt's keys there, as docs/how-to/nightly.md describes.")


CHECKS = [
    *(check_triggers, check_backups, check_keys, check_images, check_operators),
    *(check_alerts, check_workers, check_upkeep, check_devices, check_nightly),
]
