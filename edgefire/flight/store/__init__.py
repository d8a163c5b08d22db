"""A flight's folder: its layout, reading it back, and the report. `outputs.recorder` fills it."""
