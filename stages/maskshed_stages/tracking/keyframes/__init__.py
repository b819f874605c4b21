"""SAM 2.1's masks on a few frames, as evidence for the filter between them."""
