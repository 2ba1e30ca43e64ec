"""Errors that a user can act on. Each message says what failed, where, and what to do next."""


class CachewhyError(Exception):
    """Base of every error that is shown without a traceback."""


class InputError(CachewhyError):
    """A log cannot be read."""


class ConfigError(CachewhyError):
    """A setting or an argument is wrong."""


class StoreError(CachewhyError):
    """The database cannot be opened, queried or written."""
