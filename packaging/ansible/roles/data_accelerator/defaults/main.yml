# meta/argument_specs.yml says what these are.
dac_package: ""
dac_settings: {}
dac_host_settings: {}
dac_drives: {}
dac_slurm_dir: /etc/slurm
