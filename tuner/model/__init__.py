"""The values that every stage shares. No input or output happens here."""
