- name: Start dacd, now and at boot
  ansible.builtin.systemd:
    name: dacd.service
    state: started
    enabled: true
