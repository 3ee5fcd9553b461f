"""The outbox for all mail and webhook calls, and the alerts that wait for an operator."""
