class NotDelivered(Exception):
    """Its text is ours, for operators. Nothing that a receiver wrote is kept but its status."""


class Refused(NotDelivered):
    """The fault is this message's, so the receiver may well take the next."""
