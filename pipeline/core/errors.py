"""One error family, grouped by what the user should do about it."""


class GolemError(Exception):
    """Any failure whose message names its cause."""


class UsageError(GolemError):
    """An argument is wrong: correct the call."""


class ConfigError(GolemError):
    """A setting is wrong: correct the file, the variable or the flag."""


class InputError(GolemError):
    """A file cannot be read as a whole: correct or replace it."""


class NotFoundError(GolemError):
    """The store does not hold what was asked for: ingest or teach it first."""


class UnavailableError(GolemError):
    """A broker, node or lock is not to be had now: try again later."""


class StoreError(GolemError):
    """The store is damaged, foreign or cannot be written: see `golem verify`."""


class ExtensionError(GolemError):
    """An extension raised, hung or refused a call: mend it or switch it off."""

    def __init__(self, extension: str, problem: str) -> None:
        super().__init__(f"extension {extension}: {problem}")
        self.extension = extension
