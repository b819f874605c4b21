"""A folder of Parquet tables: written by `writer` and `work`, read by `reader`. See docs/store.md."""
