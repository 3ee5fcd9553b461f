"""Statistics: intervals, differences, effects, the cost model and the change detector."""
