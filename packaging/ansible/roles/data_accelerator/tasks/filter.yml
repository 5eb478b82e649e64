- name: Look for Slurm's settings
  ansible.builtin.stat:
    path: "{{ dac_slurm_dir }}/slurm.conf"
    get_checksum: false
  register: dac_slurm_conf

# A copy, because slurmctld would not start if the package were removed from under it.
- name: Put the submit filter beside them
  ansible.builtin.copy:
    src: "{{ dac_bin | dirname }}/share/data-accelerator/job_submit.lua"
    remote_src: true
    dest: "{{ dac_slurm_dir }}/dac_job_submit.lua"
    mode: "0644"
  register: dac_filter
  when: dac_slurm_conf.stat.exists

- name: Load it from job_submit.lua, which may be the site's own
  ansible.builtin.lineinfile:
    path: "{{ dac_slurm_dir }}/job_submit.lua"
    line: dofile("{{ dac_slurm_dir }}/dac_job_submit.lua")
    insertbefore: ^(?!#!)
    firstmatch: true
    create: true
    backup: true
    mode: "0644"
  when: dac_slurm_conf.stat.exists

- name: Have slurmctld load a filter that has changed
  ansible.builtin.file:
    path: "{{ dac_slurm_dir }}/job_submit.lua"
    state: touch
  when: dac_filter is changed
