# For /etc/grafana/provisioning/datasources/. One entry a host.
# Give Grafana PERFD_TOKEN in its environment: `sudo perfctl token` prints it.
apiVersion: 1

datasources:
  - name: perfd
    type: grafana-pyroscope-datasource
    access: proxy
    url: https://perfd-host.example:9443
    basicAuth: true
    basicAuthUser: grafana
    jsonData:
      minStep: 10s
      # For a certificate that the system does not trust, with tlsCACert below.
      # tlsAuthWithCACert: true
    secureJsonData:
      basicAuthPassword: $PERFD_TOKEN
      # tlsCACert: $__file{/etc/grafana/perfd-ca.pem}
