"""The advice: one module per topic, one page per rule."""
