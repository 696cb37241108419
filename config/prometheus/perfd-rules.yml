groups:
  - name: perfd
    rules:
      - record: container:perfd_cpu_cores:rate5m
        expr: sum by (instance, k8s_namespace, pod, container) (rate(perfd_cpu_seconds_total{container!=""}[5m]))

      - alert: PerfdNotSampling
        expr: perfd_sampling == 0
        for: 5m
        annotations:
          summary: perfd on {{ $labels.instance }} is not sampling. `perfctl status` there says why.

      - alert: PerfdPushBehind
        expr: perfd_push_backlog_seconds > 1200
        annotations:
          summary: perfd on {{ $labels.instance }} cannot push. Profiles that get 55 minutes old are not sent.
