"""`accurate`: the filter of `fast`, with a pretrained network's descriptors as further cues."""
