"""Files and URLs, tables, and the limits on what is read."""
