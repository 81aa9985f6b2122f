"""The errors that users see as one line, with no traceback."""


class UserError(ValueError):
    """Something the user can put right. The message names the cause and, where there is one, the fix."""


class StorageError(Exception):
    """The disk or the object store failed. That is no fault of the file, so the run stops and the next one reads it."""
