# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 30s
tests:
  - name: a server that dies, after it was late
    interval: 30s
    input_series:
      - {series: 'up{job="polypwatch"}', values: 1x20 0x10}
      - series: 'nv_inference_request_summary_us{model="polyp_pipeline",quantile="0.99"}'
        values: 40000x10 300000x10 stale
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="PolypWatchLateFrames"}', value: 1}]}
      - {expr: *firing, eval_time: 13m, exp_samples: [{labels: '{alertname="PolypWatchDown"}', value: 1}]}

  - name: a server that refuses frames, then sticks
    interval: 30s
    input_series:
      - {series: 'up{job="polypwatch"}', values: 1x30}
      - {series: 'nv_inference_request_success{model="polyp_pipeline"}', values: 0+900x10 9000x20}
      - {series: 'nv_inference_request_failure{reason="REJECTED"}', values: 0+300x10 3000x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="PolypWatchRefusingFrames"}', value: 1}]}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="PolypWatchStuck"}', value: 1}]}

  - name: a GPU server with a full queue
    interval: 30s
    input_series:
      - {series: 'up{job="polypwatch"}', values: 1x10}
      - {series: 'nv_inference_request_success{model="polyp_pipeline"}', values: 0+3000x10}
      - {series: 'nv_inference_request_failure{model="polyp_pipeline",reason="OTHER"}', values: 0+300x10}
      - {series: 'nv_inference_queue_duration_us{model="detect"}', values: 0+375000000x10}
      - {series: 'nv_inference_queue_duration_us{model="gate",gpu_uuid="a"}', values: 0+750000000x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="PolypWatchRefusingFrames"}', value: 1}]}
      - {expr: 'polypwatch:queue_seconds', eval_time: 4m, exp_samples: [{labels: 'polypwatch:queue_seconds', value: 0.375}]}

  - name: a certificate that has 45 days and two minutes left
    interval: 30s
    input_series:
      - {series: 'up{job="polypwatch"}', values: 1x10}
      - {series: polypwatch_certificate_expiry_timestamp_seconds, values: 3888120x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="PolypWatchCertificateExpires"}', value: 1}]}

  - name: FSAD-Net stops 65% for an hour, then nearly everything
    interval: 1m
    input_series:
      - {series: 'up{job="polypwatch"}', values: 1x80}
      - {series: 'polypwatch_frames_total{status="normal"}', values: 0+650x60 39990+990x20}
      - {series: 'polypwatch_frames_total{status="no_polyp"}', values: 0+350x60 21010+10x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m, exp_samples: []}
      - {expr: *firing, eval_time: 73m, exp_samples: &gate [{labels: '{alertname="PolypWatchGateRejectsMost"}', value: 1}]}

  - name: blurry probes on an idle server, then a blurry room
    interval: 1m
    input_series:
      - {series: 'up{job="polypwatch"}', values: 1x40}
      - {series: 'polypwatch_frames_total{status="blurry"}', values: 0+12x20 1240+1000x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: *gate}
