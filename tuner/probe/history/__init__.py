"""What other programs have kept of the past: tuner's recorder, and sysstat."""
