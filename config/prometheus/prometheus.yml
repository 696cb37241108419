rule_files:
  - perfd-rules.yml

scrape_configs:
  - job_name: perfd
    scrape_interval: 30s
    static_configs:
      - targets: [localhost:9100]
    # Not needed on the same host. `sudo perfctl token` prints what goes in the file.
    authorization:
      credentials_file: /etc/prometheus/perfd-token
