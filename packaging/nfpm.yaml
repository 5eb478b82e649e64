# scripts/package.sh fills in the variables.
name: data-accelerator
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The Data Accelerator project
license: Apache-2.0
description: |
  Burst-buffer orchestrator for Slurm
  Gives each job a parallel file system of its own on the cluster's flash
  servers, stages its data in and out, and erases it.
recommends: [nftables]
contents:
  - {src: "${ROOT}/usr", dst: /usr, type: tree, expand: true}
  - {src: packaging/dacd.toml, dst: /etc/dac/dacd.toml, type: config|noreplace, file_info: {mode: 0644}}
scripts:
  postinstall: packaging/after-install.sh
  preremove: packaging/before-removal.sh
rpm:
  compression: zstd
