- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Write the settings
  ansible.builtin.template:
    src: dacd.toml.j2
    dest: /etc/dac/dacd.toml
    mode: "0644"
    backup: true
    validate: "{{ dac_bin }}/dacd check --config %s"
  notify: Restart dacd

- name: Have a running dacd take the changes
  ansible.builtin.meta: flush_handlers

- name: Start the cluster
  ansible.builtin.import_tasks: control.yml
  when: dac_is_controller

- name: Join the cluster
  ansible.builtin.import_tasks: join.yml
  when: not dac_is_controller

- name: Adopt the drives
  ansible.builtin.import_tasks: adopt.yml
  when: dac_drives | length > 0

- name: Install the submit filter
  ansible.builtin.import_tasks: filter.yml
  when: dac_slurm_dir != "" and (dac_is_controller or "admin" in dac_roles)
