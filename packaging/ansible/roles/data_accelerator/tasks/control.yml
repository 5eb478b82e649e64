- name: Tell the other hosts' tasks where things are
  ansible.builtin.set_fact:
    dac_installed: {bin: "{{ dac_bin }}", state_dir: "{{ dac_state_dir }}"}

- name: Look for the cluster's authority
  ansible.builtin.stat:
    path: "{{ dac_state_dir }}/pki/authority.json"
    get_checksum: false
  register: dac_authority

- name: Refuse to start a second cluster
  ansible.builtin.assert:
    that: dac_authority.stat.exists or inventory_hostname == dac_controller
    fail_msg: Copy {{ dac_state_dir }}/pki/authority.json here from {{ dac_controller }} first, with mode 600.
    quiet: true

- name: Make the cluster's authority
  ansible.builtin.command: "{{ dac_bin }}/dacd init --no-serve"
  when: not dac_authority.stat.exists

- name: Start
  ansible.builtin.import_tasks: start.yml
