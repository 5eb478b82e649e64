# An example. Its hosts are those of "daclab up --bare".
dac:
  vars:
    dac_controller: ctl
    dac_settings:
      controller:
        central_roots: [/central]
      pool:
        - {name: default, backend: moosefs, grain: 4GiB}
  children:
    dac_controllers:
      hosts: {ctl: }
      vars:
        dac_roles: [controller, login]
    dac_servers:
      hosts: {s1: , s2: }
      vars:
        dac_roles: [storage]
        # Name drives by links that outlast a reboot, such as those in /dev/disk/by-id.
        dac_host_settings:
          storage: {drives: ["/run/drives/*"]}
        dac_drives:
          default: [/run/drives/drive1, /run/drives/drive2]
    dac_nodes:
      hosts: {c1: , c2: }
      vars:
        dac_roles: [compute]
