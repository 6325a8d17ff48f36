---
- name: Install tuner's plan
  hosts: all
  gather_facts: false
  roles:
    - tuner
