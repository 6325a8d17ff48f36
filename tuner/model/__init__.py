"""The values that several stages share. No input or output happens here."""
