# Finds each host's variables and its Python. `raw` needs no Python on the host.
- name: Survey
  hosts: all
  gather_facts: false
  vars:
    tuner_named_python: "{{ ansible_python_interpreter | default('auto') }}"
    tuner_tried: >-
      {{ tuner_pythons if tuner_named_python is match('auto') else [tuner_named_python] }}
    tuner_search: >-
      cd /; n=0; for python in {{ tuner_tried | map('quote') | join(' ') }};
      do $python -E -c {{ tuner_question | quote }} $n 2>/dev/null && break; n=$((n+1)); done; true
  tasks:
    - name: Variables
      ansible.builtin.debug:
        msg:
          groups: "{{ group_names }}"
          pythons: "{{ tuner_tried }}"
          given: "{{ dict(tuner_names | zip(query('vars', *tuner_names, default=''))) }}"

    - name: Python
      ansible.builtin.raw: "{{ tuner_search }}"
      args:
        executable: /bin/sh
      changed_when: false
      timeout: "{{ tuner_timeout }}"
