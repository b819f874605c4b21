"""What users bring: videos, frame folders, masks and tables. Each kind enters through one reader."""
