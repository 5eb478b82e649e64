# The controllers go first, as an upgrade needs.
- name: Set up the controllers
  hosts: dac_controllers
  serial: 1
  become: true
  gather_facts: false
  roles: [data_accelerator]

- name: Set up the other hosts
  hosts: dac:!dac_controllers
  become: true
  gather_facts: false
  roles: [data_accelerator]
