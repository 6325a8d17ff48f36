---
- name: Look at the files
  ansible.builtin.stat:
    path: "{{ item.path }}"
    checksum_algorithm: sha256
  loop: "{{ tuner_files }}"
  loop_control:
    label: "{{ item.path }}"
  register: tuner_found

- name: Refuse a file that is neither the one planned from nor the result
  ansible.builtin.assert:
    that: >-
      (item.stat.exists and item.stat.checksum | default('') in [item.item.before, item.item.after])
      or (not item.stat.exists and item.item.before is none)
    fail_msg: "{{ item.item.path }} is not the file that the plan was made from."
    quiet: true
  loop: "{{ tuner_found.results }}"
  loop_control:
    label: "{{ item.item.path }}"

- name: List the files that differ
  ansible.builtin.set_fact:
    tuner_recovery: []
    tuner_old_sysctls: []
    tuner_old_mounts: []
    tuner_pending: >-
      {%- set pending = [] -%}
      {%- for each in tuner_found.results if each.stat.checksum | default('') != each.item.after -%}
      {%- set _ = pending.append(each) -%}
      {%- endfor -%}
      {{ pending }}

- name: Install the plan
  ansible.builtin.include_tasks: install.yml
  when: tuner_pending | length > 0
