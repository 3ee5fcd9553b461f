"""What the inventory tells the apps that build on it."""

from django.dispatch import Signal

# Sent with `testbed` before it is deleted, under the queue's lock. A receiver may refuse with a UserError.
vacating = Signal()
