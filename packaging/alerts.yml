# Prometheus rules for a job that scrapes every controller.
groups:
  - name: data-accelerator
    rules:
      - alert: DacNoLeader
        expr: absent(dac_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so no job can start or be staged out. See dacd's and etcd's logs.
      - alert: DacStoreFailing
        expr: dac_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store records, so jobs wait. Run dacctl doctor there."
      - alert: DacServerOffline
        expr: dac_server_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} is not connected. If it is down, its buffers block."
      - alert: DacDriveSick
        expr: dac_drive_state{state=~"failing|quarantined|missing"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Drive {{ $labels.drive }} of {{ $labels.server }} is {{ $labels.state }}. Run dacctl fsck."
      - alert: DacDriveWorn
        expr: dac_drive_wear_ratio >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "Drive {{ $labels.drive }} of {{ $labels.server }} has used {{ $value | humanizePercentage }} of its life."
      - alert: DacPoolHeld
        expr: dac_pool_held_bytes / dac_pool_size_bytes > 0.25
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Held buffers have {{ $value | humanizePercentage }} of pool {{ $labels.pool }}. Run dacctl ls."
      - alert: DacStepsFailing
        expr: increase(dac_steps_total{result="failed", action=~"create|grow|attach|detach|erase"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The step {{ $labels.action }} keeps failing. Run dacctl doctor."
      - alert: DacBufferStuck
        expr: dac_phase_oldest_seconds{phase=~"erasing|unswapping"} > 1800
        labels: {severity: warning}
        annotations:
          summary: "A buffer has been {{ $labels.phase }} for {{ $value | humanizeDuration }}, and its space is not free."
      - alert: DacNodeUnclean
        expr: dac_unclean_hosts > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A node may still have mounts of a job that has ended. Run dacctl fsck.
      - alert: DacRailCrowded
        expr: >
          avg_over_time(dac_rail_utilisation_ratio[15m]) > 0.9
          and on (server) min by (server) (avg_over_time(dac_rail_utilisation_ratio[15m])) < 0.3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} of {{ $labels.server }} is full while another of its rails is idle. Run dacctl doctor."
