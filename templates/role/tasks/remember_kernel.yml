---
- name: Read the value
  ansible.builtin.command:
    argv: >-
      {{ ['sysctl', '-n', tuner_step.sysctl.key] if tuner_step.sysctl is defined
      else ['findmnt', '--noheadings', '--output', 'VFS-OPTIONS', '--mountpoint', tuner_step.mount] }}
  register: tuner_live
  changed_when: false

# The newest first, which is the order in which to restore them.
- name: Note the kernel's value
  ansible.builtin.set_fact:
    tuner_old_sysctls: >-
      {{ [tuner_step.sysctl | combine({'before': tuner_live.stdout.split() | join(' ')})] + tuner_old_sysctls }}
  when: tuner_step.sysctl is defined

- name: Note the mount's atime option
  ansible.builtin.set_fact:
    tuner_old_mounts: >-
      {{ [{'path': tuner_step.mount, 'atime': tuner_live.stdout_lines[-1].split(',')
      | intersect(['noatime', 'relatime']) | first | default('strictatime')}] + tuner_old_mounts }}
  when: tuner_step.mount is defined
