---
# A failure here is reported at the end: it must not keep a server down.
- name: Read the kernel's values
  ansible.builtin.command:
    argv: [sysctl, -n, "{{ item.key }}"]
  loop: "{{ tuner_old_sysctls }}"
  register: tuner_sysctls_now
  changed_when: false
  failed_when: false

- name: Restore those that nobody else has set since
  ansible.builtin.command:
    argv: [sysctl, -w, "{{ item.item.key }}={{ item.item.before }}"]
  loop: "{{ tuner_sysctls_now.results | default([]) }}"
  loop_control:
    label: "{{ item.item.key }}"
  when: item.rc != 0 or item.stdout.split() == (item.item.value | string).split()
  register: tuner_sysctls_back
  changed_when: true
  ignore_errors: true

# `atime` takes off a noatime that mount would carry over.
- name: Restore the mount options # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: [mount, -o, "remount,atime,{{ item.atime }}", "{{ item.path }}"]
  # Through Linux's newer calls, mount 2.39 cannot take noatime off again.
  environment:
    LIBMOUNT_FORCE_MOUNT2: always
  loop: "{{ tuner_old_mounts }}"
  register: tuner_mounts_back
  changed_when: true
  ignore_errors: true
