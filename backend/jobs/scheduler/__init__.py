"""Which waiting work may start, why the rest may not, and when it will."""
