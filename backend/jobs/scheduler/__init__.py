"""Which waiting work may start, why the rest may not, and when it will.

`state` reads a `LabState`. From that alone, `schedule.Schedule` decides, by `obstacles` and `fairness`. Claims,
the reasons on pages, `preemption` and the `forecast` all ask it, and state no rule for starting of their own.
"""
