"""Videos and frame folders: finding, indexing and decoding them, and their shots."""
