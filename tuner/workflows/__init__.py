"""Joins the stages for the commands."""
