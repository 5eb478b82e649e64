- name: List the cluster's hosts
  ansible.builtin.command: "{{ dac_dacctl }} nodes --json"
  environment: "{{ dac_controller_environment }}"
  delegate_to: "{{ dac_controller }}"
  register: dac_nodes
  changed_when: false
  check_mode: false

- name: Look for this host's certificate
  ansible.builtin.command:
    argv: [grep, -qs, '"certificate"', "{{ dac_state_dir }}/pki/host.json"]
  register: dac_certificate
  changed_when: false
  failed_when: false
  check_mode: false

- name: Join, unless the cluster knows this host with these roles
  vars:
    dac_known_roles: "{{ (dac_nodes.stdout | from_json).hosts | selectattr('name', '==', dac_all_settings.name) | map(attribute='roles') | flatten }}"
  when: dac_certificate.rc != 0 or dac_known_roles | symmetric_difference(dac_roles) | length > 0
  block:
    - name: Get a token
      ansible.builtin.command: "{{ dac_dacctl }} token --lifetime 10m --roles {{ dac_roles | join(',') }}"
      environment: "{{ dac_controller_environment }}"
      delegate_to: "{{ dac_controller }}"
      register: dac_token
      no_log: true

    - name: Stop dacd, which leaves its buffers running
      ansible.builtin.systemd:
        name: dacd.service
        state: stopped

    - name: Use the token
      ansible.builtin.command:
        cmd: "{{ dac_bin }}/dacd join --no-serve -"
        stdin: "{{ dac_token.stdout }}"
      register: dac_join
      failed_when: false
      no_log: true

    - name: Say why that failed, without the token
      ansible.builtin.fail:
        msg: "{{ dac_join.stderr }}"
      when: dac_join.rc | default(0) != 0

- name: Start
  ansible.builtin.import_tasks: start.yml
