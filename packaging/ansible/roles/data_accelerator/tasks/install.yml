- name: Make the directories
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: [/etc/dac, /var/cache/dac]

- name: Install from the host's repositories
  ansible.builtin.package:
    name: data-accelerator
  when: dac_package == ""

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ dac_package }}"
    dest: /var/cache/dac/
    mode: "0644"
  register: dac_copy
  when: dac_package != ""

- name: Install the deb
  ansible.builtin.apt:
    deb: "{{ dac_copy.dest }}"
  when: dac_package.endswith(".deb")

- name: Install the rpm
  ansible.builtin.dnf:
    name: "{{ dac_copy.dest }}"
    disable_gpg_check: true # make package signs nothing
  when: dac_package.endswith(".rpm")

- name: Install the tar
  vars:
    dac_stamp: /usr/local/share/data-accelerator/.tar-{{ dac_copy.checksum }}
  when: dac_package.endswith(".tar.gz")
  ansible.builtin.shell:
    cmd: >-
      rm -f /usr/local/share/data-accelerator/.tar-* &&
      tar -C /usr/local --strip-components=1 --no-overwrite-dir -xf {{ dac_copy.dest | quote }} &&
      touch {{ dac_stamp }}
    creates: "{{ dac_stamp }}"
  notify: Restart dacd
