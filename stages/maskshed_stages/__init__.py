"""The algorithms: arrays in, arrays out. No Ray, and no video or table I/O."""
