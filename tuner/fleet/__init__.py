"""Reaches other hosts: builds tuner as one file, and has Ansible run it there."""
