"""The compiled training step: each pair moves its two ends, 16 pairs at a time."""
