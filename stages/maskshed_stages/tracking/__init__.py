"""Tracks and their life cycle: prompts, detections, discovery, and joining two passes."""
