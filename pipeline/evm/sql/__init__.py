"""What transactions mean, as SQL that any DuckDB runs, with no function or extension of ours."""
