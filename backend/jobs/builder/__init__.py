"""The form that builds a plan. Its fields come from the plan's schemas, and its product is YAML."""
