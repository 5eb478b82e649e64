argument_specs:
  main:
    short_description: Install the Data Accelerator, join the host to its cluster, and adopt its drives
    options:
      dac_controller:
        description: The inventory's name for the first controller.
        type: str
        required: true
      dac_roles:
        description: This host's roles.
        type: list
        elements: str
        choices: [controller, admin, storage, compute, login]
        required: true
      dac_package:
        description: A deb, rpm or tar.gz on the machine that runs Ansible. Empty means the host's own repositories.
        type: str
      dac_settings:
        description: The tables and keys of dacd.toml.
        type: dict
      dac_host_settings:
        description: More of them, which win.
        type: dict
      dac_drives:
        description: Devices to erase and adopt, by their pool's name.
        type: dict
      dac_slurm_dir:
        description: Where slurm.conf is, for the submit filter. Empty means not to install that.
        type: str
