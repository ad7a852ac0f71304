"""What can go wrong in a store, grouped by what the caller should do about it."""

from pathlib import Path


class StorageError(Exception):
    """Any failure of the store. The message names the cause and the remedy."""


class IncompatibleStoreError(StorageError):
    """The store has another format, encoder or shard layout. Nothing was changed."""


class ShardBusyError(StorageError):
    """Another writer holds the shard: try again later."""


class DiskError(StorageError):
    """The disk is full or refuses access. Every earlier commit stands."""


class QueryError(StorageError):
    """The SQL is wrong, is not allowed, or went over a limit."""


class DamageError(StorageError):
    """A file is missing or is not what was written."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    @property
    def in_bucket(self) -> bool:
        return str(self.path).partition("/")[0].endswith(":")

    @property
    def remedy(self) -> str:
        if self.in_bucket:
            return "Run `golem verify` on its writer's host, then delete the folder `cache` here."
        if self.path.suffix == ".keys":
            return "Run `golem reindex` to rebuild it from the rows."
        if self.path.suffix == ".sql":
            return "Run `golem compact` to write it again; only stock DuckDB reads it."
        return "Run `golem repair`, or restore a backup into an empty directory."

    def __str__(self) -> str:
        where = str(self.path)
        if self.in_bucket:  # a path drops a URL's doubled slashes
            where = where.replace(":/", ":///" if where.startswith("file:") else "://", 1)
        return f"{where} is damaged: {self.problem}. {self.remedy}"


class MissingFileError(DamageError):
    """A listed file is gone. It is damage only if the newest manifest still lists it."""

    def __init__(self, path: Path, problem: str = "the file is missing") -> None:
        super().__init__(path, problem)


class QueryStoppedError(QueryError):
    """A signal to stop reached the query's process, so nothing is known of the query itself."""


class UnknownViewError(QueryError):
    """A query names a view that does not exist."""


class BucketError(StorageError):
    """The bucket cannot be used as it is. Every local commit stands."""


class BucketUnavailableError(BucketError):
    """The bucket is down or slow: try again later."""


class BacklogError(BucketUnavailableError):
    """A shard takes no more rows until the bucket has those that wait: offer them again later."""


class BucketRefusedError(BucketError):
    """The bucket does not exist, or the keys lack a right."""


class CacheTooSmallError(BucketError):
    """What must be fetched whole is more than the cache may hold."""


class BucketDamageError(BucketError):
    """An object is missing or is not what was written."""

    def __init__(self, url: str, name: str, problem: str) -> None:
        super().__init__(url, name, problem)
        self.url, self.name, self.problem = url, name, problem

    def __str__(self) -> str:
        return f"{self.url}/{self.name} is damaged: {self.problem}. Run `golem verify`."


class FencedError(StorageError):
    """Another host has taken the shard. Close the writer: nothing more of it is published."""
