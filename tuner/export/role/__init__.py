"""The plan as an Ansible role."""
