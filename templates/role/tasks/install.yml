---
- name: Refuse an outage that was not allowed
  ansible.builtin.assert:
    that: not tuner_outage or tuner_allow_restart | bool or not tuner_activate | bool
    fail_msg: >-
      This plan needs a stop and start. Set tuner_allow_restart to true, or tuner_activate to
      false to write the files only.
    quiet: true

- name: Refuse to activate what cannot be tested
  ansible.builtin.assert:
    that: tuner_tests | length > 0 or not tuner_needs_test or not tuner_activate | bool
    fail_msg: No command to test this server is known. Set tuner_tests.
    quiet: true

- name: Make the place for backups
  ansible.builtin.file:
    path: "{{ tuner_backup_dir }}"
    state: directory
    mode: "0700"

# Not beside the file, where an Include with a wildcard would read it.
- name: Keep a copy of each file
  ansible.builtin.copy:
    src: "{{ item.item.path }}"
    dest: "{{ tuner_backup_dir }}/{{ item.item.backup }}"
    remote_src: true
    mode: "0600"
  loop: "{{ tuner_pending | selectattr('stat.exists') | list }}"
  loop_control:
    label: "{{ item.item.path }}"
  diff: false
  when: not ansible_check_mode

- name: Install, test and activate
  block:
    - name: Write the files
      ansible.builtin.copy:
        src: "{{ item.item.source }}"
        # With a final slash, copy makes the directories that are missing.
        dest: "{{ item.item.path | dirname }}/"
        mode: "{{ item.stat.mode | default('0644') }}"
        directory_mode: "0755"
      loop: "{{ tuner_pending }}"
      loop_control:
        label: "{{ item.item.path }}"

    - name: Test the configuration
      ansible.builtin.command:
        argv: "{{ item }}"
      loop: "{{ tuner_tests }}"
      changed_when: false

    - name: Activate
      ansible.builtin.include_tasks: activate.yml
      loop: "{{ tuner_steps if tuner_activate | bool else [] }}"
      loop_control:
        loop_var: tuner_step
        label: "{{ tuner_step.title }}"

  rescue:
    - name: Put the old files back
      ansible.builtin.copy:
        src: "{{ tuner_backup_dir }}/{{ item.item.backup }}"
        dest: "{{ item.item.path }}"
        remote_src: true
        mode: "{{ item.stat.mode }}"
      loop: "{{ tuner_pending | selectattr('stat.exists') | list }}"
      loop_control:
        label: "{{ item.item.path }}"

    - name: Remove the new files
      ansible.builtin.file:
        path: "{{ item.item.path }}"
        state: absent
      loop: "{{ tuner_pending | rejectattr('stat.exists') | list }}"
      loop_control:
        label: "{{ item.item.path }}"

    # Before the servers, since a listener takes its queue length when it opens.
    - name: Restore what the kernel had
      ansible.builtin.include_tasks: restore_kernel.yml

    # A reload on files that fail the test would kill a server that still runs.
    - name: Test the old files
      ansible.builtin.command:
        argv: "{{ item }}"
      loop: "{{ tuner_tests if tuner_recovery else [] }}"
      changed_when: false

    - name: Have the servers read the old files
      ansible.builtin.command:
        argv: "{{ item }}"
      loop: "{{ tuner_recovery }}"
      changed_when: true

    - name: Report the failure
      ansible.builtin.fail:
        msg: >-
          The old files are back{{ ', but not every kernel value: see above'
          if tuner_sysctls_back is failed or tuner_mounts_back is failed else '' }}.

- name: Say what is left to do
  ansible.builtin.debug:
    msg: "{{ tuner_by_hand + ([] if tuner_activate | bool else tuner_steps | map(attribute='title') | list) }}"
  when: tuner_by_hand | length > 0 or not tuner_activate | bool
