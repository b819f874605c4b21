"""What the pixels show of each track: cues, the fitted networks, and masks at full size."""
