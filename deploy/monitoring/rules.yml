# The watchdog's probes count as about 0.2 blurry frames a second. Floors on traffic ignore them.
groups:
  - name: polypwatch
    rules:
      - record: polypwatch:queue_seconds  # a frame's mean wait in all queues; Kubernetes scales on it
        expr: |
          sum without (model, version, gpu_uuid) (rate(nv_inference_queue_duration_us{model!="polyp_pipeline"}[1m])) / 1e6
          / sum without (model, version, gpu_uuid) (rate(nv_inference_request_success{model="polyp_pipeline"}[1m]) > 0)

      - record: polypwatch:gated_share
        expr: |
          sum by (status) (rate(polypwatch_frames_total{status=~"blurry|obscured|normal"}[5m]))
          / scalar(sum(rate(polypwatch_frames_total[5m])) > 2)

      - alert: PolypWatchDown
        expr: up{job="polypwatch"} == 0 or absent(up{job="polypwatch"})
        for: 30s
        labels: {severity: critical}
        annotations: {summary: The server does not answer. Rooms have no assistance.}

      - alert: PolypWatchStuck
        expr: rate(nv_inference_request_success{model="polyp_pipeline"}[1m]) == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "The server is up, but answers no frame, not even the watchdog's."}

      - alert: PolypWatchLateFrames
        expr: nv_inference_request_summary_us{model="polyp_pipeline",quantile="0.99"} > 120e3
        for: 2m
        labels: {severity: warning}
        annotations: {summary: Over 1% of frames spend more than 120 ms in the server.}

      - alert: PolypWatchRefusingFrames
        # A wait that expires counts as REJECTED on its step, and a full queue as OTHER on the ensemble.
        expr: |
          sum by (instance) (rate(nv_inference_request_failure{reason="REJECTED"}[1m])) > 1
          or sum by (instance) (rate(nv_inference_request_failure{model="polyp_pipeline",reason="OTHER"}[1m])) > 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: The server is overloaded and refuses frames.}

      - alert: PolypWatchCertificateExpires
        expr: polypwatch_certificate_expiry_timestamp_seconds - time() < 45 * 86400
        labels: {severity: warning}
        annotations: {summary: "The server's certificate ends within 45 days. Run `polypwatch certs --renew`."}

      - alert: PolypWatchGateRejectsMost
        # Stopping most frames is FSAD-Net's job, so it is held to its own last day.
        expr: |
          polypwatch:gated_share{status!="normal"} > 0.6
          or polypwatch:gated_share{status="normal"} > 0.6
            and polypwatch:gated_share > avg_over_time(polypwatch:gated_share[1d] offset 15m) + 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Most frames now stop as {{ $labels.status }}. Check the scopes and their crop."}
