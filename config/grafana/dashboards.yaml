# For /etc/grafana/provisioning/dashboards/. Copy perfd.json to the folder named below.
apiVersion: 1

providers:
  - name: perfd
    type: file
    options:
      path: /var/lib/grafana/dashboards/perfd
