# Example alerts for Prometheus. Name this file under rule_files.
groups:
  - name: rdmafs
    rules:
      - alert: RdmafsOnTcp
        expr: rdmafs_brick_link{link="tcp"} == 1 and ignoring (link) rdmafs_brick_link_degraded == 1
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} is on TCP to {{ $labels.brick }}, but should be on RDMA"
          description: Run `rdmafs status` on that host for the reason.

      - alert: RdmafsRdmaFlaps
        expr: increase(rdmafs_rdma_fallbacks_total{reason="link_lost"}[15m]) > 3
        annotations:
          summary: "{{ $labels.instance }} keeps losing RDMA links"
          description: Look for lost packets with `rdma statistic`.

      - alert: RdmafsDamagedMessages
        expr: increase(rdmafs_damaged_messages_total[1h]) > 0
        annotations:
          summary: "Data to or from {{ $labels.instance }} is being damaged on the way"
          description: Its log names the link. Check the adapters, drivers, memory and switches.

      - alert: RdmafsBrickDown
        expr: rdmafs_brick_link{link="down"} == 1
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.brick }}"

      # A brick that is dead has no metrics. This takes its scrape job to be called rdmafs.
      - alert: RdmafsNotScraped
        expr: up{job="rdmafs"} == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: RdmafsCopyOutOfSync
        expr: rdmafs_copies_in_sync < rdmafs_copies
        for: 10m
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.volume }} lacks a copy"
          description: See `rdmafs volume heal`.

      - alert: RdmafsNoPrimary
        expr: max by (volume, group) (rdmafs_serving) == 0
        for: 30s
        annotations:
          summary: "No brick serves group {{ $labels.group }} of {{ $labels.volume }}"
          description: See `rdmafs volume status`.

      - alert: RdmafsDiskNearlyFull
        expr: rdmafs_disk_available_bytes < 0.05 * rdmafs_disk_size_bytes
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} has under 5% of its space left"
          description: See `rdmafs volume status`.

      - alert: RdmafsDiskNearlyOutOfInodes
        expr: rdmafs_disk_free_inodes < 0.05 * rdmafs_disk_inodes
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} has under 5% of its inodes left"
          description: See `rdmafs volume status`.

      - alert: RdmafsDamagedFiles
        expr: rdmafs_damaged_files > 0
        for: 15m
        annotations:
          summary: "{{ $labels.instance }} has damaged files that no mirror has mended"
          description: See `rdmafs volume status`.

      - alert: RdmafsSubvolumeNearlyFull
        expr: >
          rdmafs_subvolume_used_bytes > 0.9 * rdmafs_subvolume_limit_bytes
            or rdmafs_subvolume_used_files > 0.9 * rdmafs_subvolume_limit_files
        for: 15m
        annotations:
          summary: "{{ $labels.path }} in {{ $labels.volume }} has used over 90% of a limit"
          description: See `rdmafs subvolume list`.

      - alert: RdmafsSlowRequests
        expr: >
          histogram_quantile(0.99,
            sum by (instance, le) (rate(rdmafs_request_duration_seconds_bucket{request!="sync"}[5m]))) > 1
        for: 10m
        annotations:
          summary: "One in a hundred requests of {{ $labels.instance }} takes over a second"
