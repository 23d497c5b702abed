# Prometheus alert rules. They expect the scrape job "terrace". docs/runbook.md says what to do about each.
groups:
  - name: terrace
    rules:
      - alert: TerraceDown
        expr: up{job="terrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "terrace at {{ $labels.instance }} does not answer"
      - alert: TerraceTaskStopped
        expr: terrace_task_state{state="stopped"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} at {{ $labels.instance }} has stopped and needs a person"
      - alert: TerraceTaskWaiting
        expr: terrace_task_state{state="waiting"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} at {{ $labels.instance }} is waiting out an outage"
      - alert: TerraceTaskNotRunning
        expr: sum without (instance) (terrace_task_state{state="running"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No instance runs shard {{ $labels.shard }} of {{ $labels.pipeline }}"
      - alert: TerraceRuleFailing
        expr: terrace_output_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.output }} is not being written"
      - alert: TerraceLagGrowing
        expr: >-
          sum without (topic, partition) (terrace_lag_records) > 100000
          and sum without (topic, partition) (deriv(terrace_lag_records[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanize }} records behind, and falling back"
      - alert: TerraceEventTimeStuck
        expr: >-
          terrace_watermark_delay_seconds > 900
          and deriv(terrace_watermark_delay_seconds[10m]) > 0.9
          and rate(terrace_records_read_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} reads records, but its event time stands still"
      - alert: TerraceDeadLetters
        expr: >-
          sum without (reason) (rate(terrace_dead_letters_total[10m]))
          > 0.01 * rate(terrace_records_read_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} refuses more than 1% of its input"
      - alert: TerraceConfigRefused
        expr: terrace_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config, and would not start with it"
