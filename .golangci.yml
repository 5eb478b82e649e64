version: "2"
run:
  build-tags: [vm, install, upgrade]
linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        domain:
          files: ["**/internal/model/*.go", "!$test"]
          deny:
            - pkg: dataaccelerator/
              desc: imports point towards the domain, never away from it
        client:
          files: ["**/cmd/dacctl/*.go", "**/internal/app/cli/dacctl/*.go", "**/internal/scheduler/slurm/**", "**/internal/api/*.go", "!$test"]
          deny:
            - pkg: go.etcd.io
              desc: slurmctld stands still while dacctl starts
            - pkg: dataaccelerator/internal/backend
              desc: slurmctld stands still while dacctl starts
            - pkg: dataaccelerator/internal/control/store
              desc: only controllers talk to etcd
    misspell:
      ignore-rules: [exportfs]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
