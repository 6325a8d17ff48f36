---
- name: Run the command
  ansible.builtin.command:
    argv: "{{ tuner_step.argv }}"
  changed_when: true

- name: Wait for the server to stop
  ansible.builtin.wait_for:
    path: "{{ tuner_step.until_gone }}"
    state: absent
    timeout: 60
  when: tuner_step.until_gone is defined and not ansible_check_mode
