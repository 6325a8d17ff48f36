"""Takes jobs to other hosts through Ansible, and brings back the answers."""
