"""A local S3 server: SeaweedFS, from PATH or conda-forge."""
