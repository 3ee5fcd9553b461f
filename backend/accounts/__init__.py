"""Who may do what: users, roles and API tokens."""
