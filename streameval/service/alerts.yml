# Example alert rules for streameval. Suit the limits to your model and your traffic.
groups:
  - name: streameval
    rules:
      - alert: ModelDrift
        expr: streameval_open_incidents > 0
        labels: {severity: warning}
        annotations:
          summary: "An incident is open. The live page says what changed, and what it has cost."

      # below_reference is left out, as it may come and go from one reading to the next.
      - alert: ModelUnhealthy
        expr: streameval_health_finding{kind!~"alarm|below_reference",status!="unknown"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Health is {{ $labels.status }}: {{ $labels.kind }}. The live page says why."

      - alert: ModelRanksPoorly
        expr: streameval_roc_auc{view="last_mature_period"} < 0.85
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'ROC-AUC was {{ $value | printf "%.3f" }} in the last period with all its labels.'

      - alert: PredictionsStopped
        expr: increase(streameval_rows_total{kind="predictions"}[30m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No prediction has come for 45 minutes."

      - alert: LabelsStalled
        expr: streameval_label_lag_seconds > 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The labels are {{ $value | humanizeDuration }} behind, so no period can mature."

      - alert: LabelsStopped
        expr: streameval_feed_silence_seconds{kind="labels"} > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "No label has come for {{ $value | humanizeDuration }}."

      - alert: KafkaLagging
        expr: streameval_kafka_lag_messages > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} messages are unread, so the figures are out of date."

      - alert: KafkaFailing
        expr: increase(streameval_kafka_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Kafka keeps failing, so its lag is not known. The log says why."

      - alert: KafkaLostMessages
        expr: >-
          increase(streameval_kafka_missed_messages_total[1h]) > 0
          or increase(streameval_kafka_resets_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Kafka has deleted or lost messages. The log says where."

      - alert: RowsRejected
        expr: increase(streameval_rejected_rows_total{reason!="repeated"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Some {{ $labels.kind }} count in no figure: {{ $labels.reason }}."

      - alert: DecayProjected
        expr: streameval_nowcast_projected_decay == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Once their labels are in, recent rows will likely rank worse than mature ones."

      - alert: RequestsRefused
        expr: increase(streameval_refused_requests_total{status!="429"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Posts are being refused with status {{ $labels.status }}."

      - alert: StorageFailing
        expr: increase(streameval_storage_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Rows cannot be stored. The disk may be full."

      - alert: MonitorDown
        expr: up{job="streameval"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The monitor does not answer."
