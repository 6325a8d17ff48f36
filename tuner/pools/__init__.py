"""Each runtime as pools of workers. Diagnosis and sizing know a runtime only through these."""
