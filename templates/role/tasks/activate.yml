---
- name: Say what the command costs
  ansible.builtin.debug:
    msg: "{{ tuner_step.caution }}"
  when: tuner_step.caution is defined

- name: Note how to recover from it
  ansible.builtin.set_fact:
    tuner_recovery: "{{ tuner_recovery + tuner_step.recovery }}"

- name: Remember what the kernel has now
  ansible.builtin.include_tasks: remember_kernel.yml
  when: (tuner_step.sysctl is defined or tuner_step.mount is defined) and not ansible_check_mode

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
