---
# Whether to make the changes take effect, or only to write the files.
tuner_activate: true
# Whether a stop and start is allowed, where the plan needs one: a short outage.
tuner_allow_restart: false
tuner_backup_dir: /var/backups/tuner
# The commands that test the configuration, each as a list of words.
tuner_tests: "{{ tuner_planned_tests }}"
