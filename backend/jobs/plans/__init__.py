"""Stored plans, and the form that builds one. Its fields come from the schemas, and its product is YAML."""
