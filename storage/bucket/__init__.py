"""One store on many hosts: shards published to a bucket, and read from it."""
