"""Triggers that note each group of results that changes, so that no way of writing can forget to."""

import pgtrigger

GROUP_COLUMNS = "model_id, category, firmware_series"


def marking(rows: str, is_urgent: str = "false") -> str:
    """The SQL that marks the groups of `rows`, which is a table of results or a FROM clause that has one."""
    return (
        f"INSERT INTO results_stalegroup ({GROUP_COLUMNS}, is_urgent) "
        f"SELECT DISTINCT {GROUP_COLUMNS}, {is_urgent} FROM {rows} ORDER BY category, model_id;"
    )


def marking_triggers(joined: str = "") -> list[pgtrigger.Trigger]:
    """For the results' own table, or for one from which `joined` leads to them."""
    tables = {
        "insert": (pgtrigger.Insert, {"new": "new_rows"}),
        "update": (pgtrigger.Update, {"old": "old_rows", "new": "new_rows"}),
        "delete": (pgtrigger.Delete, {"old": "old_rows"}),
    }
    # Only the lab's results grow. Any other change takes something back, such as a deleted account's name.
    urgency = {"insert": "false", "update": "visibility != 'public' OR origin != 'lab'", "delete": "true"}
    return [
        pgtrigger.Trigger(
            name=f"mark_on_{name}",
            level=pgtrigger.Statement,
            when=pgtrigger.After,
            operation=operation,
            referencing=pgtrigger.Referencing(**sides),
            func=" ".join(marking(f"{each} {joined}", urgency[name]) for each in sides.values())
            + " RETURN NULL;",
        )
        for name, (operation, sides) in tables.items()
    ]


def firmware_edit_trigger() -> pgtrigger.Trigger:
    """Figures hold the names and the order of builds, which the admin can edit."""
    return pgtrigger.Trigger(
        name="mark_on_edit",
        when=pgtrigger.After,
        operation=pgtrigger.Update,
        func=marking("results_result WHERE firmware_id = NEW.id") + " RETURN NULL;",
    )


def model_edit_trigger() -> pgtrigger.Trigger:
    """No figure depends on a model's names, but cached pages do."""
    return pgtrigger.Trigger(
        name="mark_on_edit",
        when=pgtrigger.After,
        operation=pgtrigger.Update | pgtrigger.Delete,
        func=(
            f"INSERT INTO results_stalegroup ({GROUP_COLUMNS}, is_urgent) "
            "SELECT OLD.id, '', '', false WHERE OLD IS DISTINCT FROM NEW; RETURN NULL;"
        ),
    )
