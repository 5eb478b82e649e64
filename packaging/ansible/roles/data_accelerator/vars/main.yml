dac_is_controller: "{{ 'controller' in dac_roles }}"
dac_all_settings: >-
  {{ {'name': inventory_hostname_short}
     | combine({'roles': dac_roles} if dac_is_controller else {}, dac_settings, dac_host_settings, recursive=true) }}
dac_state_dir: "{{ dac_all_settings.state_dir | default('/var/lib/dac') }}"

# sudo's PATH may lack /usr/local/bin, and data-acc's programs may still be there.
dac_bin: "{{ '/usr/local/bin' if dac_package.endswith('.tar.gz') else '/usr/bin' }}"

# For the tasks that run on the controller, whose installation may differ.
dac_dacctl: "{{ hostvars[dac_controller].dac_installed.bin | default(dac_bin) }}/dacctl"
dac_controller_environment:
  DAC_SOCKET: "{{ hostvars[dac_controller].dac_installed.state_dir | default(dac_state_dir) }}/dacd.sock"
