"""`id__any=ids`, which is `id__in` with one parameter. Django and the driver take ten times as long over a list."""

from collections.abc import Iterable
from typing import Any

from django.db.models import ForeignKey, IntegerField, Lookup


def array(values: Iterable[object]) -> str:
    """PostgreSQL's literal, of numbers or plain words."""
    return f"{{{','.join(map(str, values))}}}"


@IntegerField.register_lookup
@ForeignKey.register_lookup
class AnyOf(Lookup[Any]):
    lookup_name = "any"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, parameters = self.process_lhs(compiler, connection)
        if len(self.rhs) == 1:
            return f"{column} = %s", [*parameters, *self.rhs]
        # In a subquery, the planner neither weighs each id nor gives up the index where they are many.
        return f"{column} = ANY((SELECT %s::bigint[])::bigint[])", [*parameters, array(self.rhs)]
