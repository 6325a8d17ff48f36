# `script` copies the file to a private directory, runs it, and removes it.
- name: Job
  hosts: all
  gather_facts: false
  tasks:
    - name: Run
      ansible.builtin.script:
        cmd: "{{ tuner_jobs[inventory_hostname].command }}"
        executable: "{{ tuner_jobs[inventory_hostname].python }}"
      when: inventory_hostname in tuner_jobs
      timeout: "{{ tuner_timeout }}"
