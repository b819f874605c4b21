"""The columns in which a video's prompts are kept, in a run and in a store."""

import pyarrow as pa

PROMPT_COLUMNS = {
    "frame": pa.int32(),
    "object_id": pa.int64(),
    "label": pa.string(),
    "score": pa.float64(),
    "rle": pa.string(),
    "x0": pa.float64(),
    "y0": pa.float64(),
    "x1": pa.float64(),
    "y1": pa.float64(),
    "x": pa.float64(),
    "y": pa.float64(),
    "inside": pa.bool_(),
    "absent": pa.bool_(),
}
