- name: Restart dacd
  ansible.builtin.shell: systemctl daemon-reload && systemctl try-restart dacd.service
