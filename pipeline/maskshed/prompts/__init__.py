"""What users say about objects: tables, masks, boxes and points."""
