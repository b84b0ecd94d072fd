# Values for the prometheus-adapter chart. They give the autoscaler the queue time that
# deploy/monitoring/rules.yml records.
rules:
  custom:
    - seriesQuery: 'polypwatch:queue_seconds{namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {as: polypwatch_queue_seconds}
      metricsQuery: "avg by (<<.GroupBy>>) (<<.Series>>{<<.LabelMatchers>>})"
