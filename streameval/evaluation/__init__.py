"""From raw columns to figures: validation, views of a stream, snapshots and saved state."""
