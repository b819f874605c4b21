"""`keyframe`: SAM 2.1 on a few frames, and the filter of `accurate` between them."""
