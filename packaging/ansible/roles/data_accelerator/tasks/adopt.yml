- name: Wait until the controller sees this host's devices
  ansible.builtin.command: "{{ dac_dacctl }} drives --json"
  environment: "{{ dac_controller_environment }}"
  delegate_to: "{{ dac_controller }}"
  register: dac_before
  until: >-
    dac_before.rc == 0 and (dac_before.stdout | from_json).drives
    | selectattr('host', '==', dac_all_settings.name) | rejectattr('state', '==', 'offline') | list | length > 0
  retries: 30
  delay: 1
  changed_when: false
  check_mode: false

# It is never forced, so a device that holds anything is refused.
- name: Adopt the drives
  ansible.builtin.command:
    argv: "{{ [dac_dacctl, 'drives', 'adopt', '--pool', item.key, dac_all_settings.name] + item.value }}"
  environment: "{{ dac_controller_environment }}"
  delegate_to: "{{ dac_controller }}"
  loop: "{{ dac_drives | dict2items }}"
  vars:
    dac_adopted: "{{ (dac_before.stdout | from_json).drives | selectattr('pool', 'defined') | map(attribute='id') | list }}"
  register: dac_adoption
  changed_when: dac_adoption.stderr | regex_findall(' is drive ([^,]+),') | difference(dac_adopted) | length > 0
