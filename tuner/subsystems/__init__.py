"""One module for each kind of setting that tuner can change."""
