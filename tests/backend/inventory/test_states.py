import ast
import re
from pathlib import Path

import pytest

import backend
from backend.inventory.models import Device
from backend.inventory.states import Event, transition
from tests.support.records import make_device

ROOT = Path(backend.__file__).parents[1]
# What each state can become, and by which events.
EXPECTED = {
    "new": {"ready": "CONFIRM", "quarantined": "QUARANTINE RESTORE_MID_FLASH", "retired": "RETIRE"},
    "ready": {
        "new": "CHANGE_ACCESS",
        "dirty": "MARK_DIRTY",
        "quarantined": "QUARANTINE RESTORE_MID_FLASH",
        "maintenance": "START_MAINTENANCE RESTORE",
        "retired": "RETIRE",
    },
    "dirty": {
        "ready": "CLEAN",
        "quarantined": "QUARANTINE RESTORE_MID_FLASH",
        "maintenance": "START_MAINTENANCE RESTORE",
        "retired": "RETIRE",
    },
    "quarantined": {
        "dirty": "RELEASE",
        "quarantined": "RESTORE_MID_FLASH",
        "maintenance": "START_MAINTENANCE",
        "retired": "RETIRE",
    },
    "maintenance": {
        "dirty": "END_MAINTENANCE",
        "quarantined": "QUARANTINE RESTORE_MID_FLASH",
        "maintenance": "START_MAINTENANCE",
        "retired": "RETIRE",
    },
    "retired": {"new": "BRING_BACK", "dirty": "BRING_BACK_DIRTY"},
}


@pytest.mark.parametrize("state", Device.State.values)
def test_each_event_leads_where_it_should_or_changes_nothing(db, state):
    device = make_device()
    targets = {event: target for target, events in EXPECTED[state].items() for event in events.split()}
    for event in Event:
        Device.objects.update(state=state, state_reason="old", quarantined_at=None)
        count = transition(device, event, "new")
        found = (count, device.state, device.state_reason, bool(device.quarantined_at))
        target = targets.get(event.name)
        assert found == ((1, target, "new", target == "quarantined") if target else (0, state, "old", False))


def test_a_stale_instance_does_not_take_a_device_out_of_quarantine(db):
    stale = make_device(state="dirty")
    transition(Device.objects.all(), Event.QUARANTINE, "It smokes.")
    assert transition(stale, Event.CLEAN) == 0
    assert Device.objects.values_list("state", "state_reason").get() == ("quarantined", "It smokes.")


def writes_of_a_devices_state(source):
    """A write of `state` counts if what is written to, or what is written, is named like a device's."""
    of_a_device = re.compile(
        r"^\S*?(device|router|peer)s?(\.objects|\.filter|\.exclude|\.state$|\.update|\.save)"
        r"|Device\.State|'(new|dirty|quarantined|maintenance|retired)'",
        re.IGNORECASE,
    )
    for node in ast.walk(ast.parse(source)):
        parts = []
        if isinstance(node, ast.Assign):
            fields = [each for target in node.targets for each in ast.walk(target)]
            if states := [each for each in fields if getattr(each, "attr", "") == "state"]:
                parts = [*states, node.value]
        elif isinstance(node, ast.Call) and re.search(r"(update|create|save)$", ast.unparse(node.func)):
            if values := [each.value for each in node.keywords if each.arg == "state"]:
                parts = [node.func, *values]
            elif any("'state'" in ast.unparse(each) for each in [*node.args, *node.keywords]):
                parts = [node.func]
        if any(of_a_device.search(ast.unparse(each)) for each in parts):
            yield ast.unparse(node)


@pytest.mark.parametrize(
    "line",
    [
        "device.state = state",
        "row.state, row.state_reason = Device.State.DIRTY, ''",
        "rows.update(state=Device.State.READY)",
        "rows.update(state='quarantined')",
        "Device.objects.filter(pk=1).update(state=state)",
        "Device.objects.bulk_update(rows, ['state'])",
        "flash.device.save(update_fields=['state'])",
    ],
)
def test_each_way_to_write_the_state_is_noticed(line):
    assert list(writes_of_a_devices_state(line))


def test_nothing_but_the_table_writes_a_devices_state():
    sources = {
        path: path.read_text() for top in ("backend", "workers") for path in (ROOT / top).rglob("*.py")
    }
    del sources[ROOT / "backend/inventory/states.py"]
    writes = [
        f"{path}: {write}"
        for path, source in sources.items()
        if "state" in source
        for write in writes_of_a_devices_state(source)
    ]
    assert writes == []
