"""The error that users read."""


class UserError(Exception):
    """Something that a user can put right. The message names cause and cure, and is shown as it is."""


class Unsupported(UserError):
    """A device lacks what a case needs. The case is recorded as `unsupported`, and the others go on."""
