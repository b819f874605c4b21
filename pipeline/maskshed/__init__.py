"""Object masks for every frame of a video collection, as Parquet tables, on CPUs."""
