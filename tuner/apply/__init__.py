"""Installs a plan and undoes it. No other part of tuner changes a host."""
