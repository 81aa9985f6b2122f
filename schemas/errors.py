"""The error that users see as one line, with no traceback."""


class UserError(ValueError):
    """Something the user can put right. The message names the cause and, where there is one, the fix."""
