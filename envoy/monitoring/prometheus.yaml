# For an Envoy whose bootstrap lacks the stats_tags of envoy/envoy.yaml, as in Istio and Envoy Gateway.
# There each label is part of the metric's name, and these rules take the name apart.
# Add them to the job that scrapes your proxies. They leave metrics that already have labels alone.
scrape_configs:
- job_name: envoy
  metrics_path: /stats/prometheus
  static_configs:
  - targets: ["127.0.0.1:9901"]
  metric_relabel_configs:
  # A histogram's suffix goes ahead of its labels.
  - source_labels: [__name__]
    regex: (mcp_bridge_request_duration_ms)(_server_.+)(_bucket|_sum|_count)
    target_label: __name__
    replacement: $1$3$2
  # Each pair of rules copies the last label out of the name, and then removes it from the name.
  - source_labels: [__name__]
    regex: (mcp_bridge_evictions)_table_(.+)
    target_label: table
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_evictions)_table_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_build)_version_(.+)
    target_label: version
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_build)_version_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_era_server_.+)_era_(.+)
    target_label: era
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_era_server_.+)_era_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:refusals|losses|failures|resends)_server_.+)_reason_(.+)
    target_label: reason
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:refusals|losses|failures|resends)_server_.+)_reason_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_failures_server_.+)_fault_(.+)
    target_label: fault
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_failures_server_.+)_fault_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:requests|probes)_server_.+)_outcome_(.+)
    target_label: outcome
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:requests|probes)_server_.+)_outcome_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:requests|request_duration_ms_[a-z]+)_server_.+)_method_(.+)
    target_label: method
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:requests|request_duration_ms_[a-z]+)_server_.+)_method_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:requests|sessions_opened)_server_.+)_revision_(.+)
    target_label: revision
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_(?:requests|sessions_opened)_server_.+)_revision_(.+)
    target_label: __name__
    replacement: $1
  - source_labels: [__name__]
    regex: (mcp_bridge_[a-z_]+?)_server_(.+)
    target_label: server
    replacement: $2
  - source_labels: [__name__]
    regex: (mcp_bridge_[a-z_]+?)_server_(.+)
    target_label: __name__
    replacement: $1
  # Envoy wrote each "-" as "_". A server's name stays that way.
  - source_labels: [__name__, revision]
    regex: mcp_bridge_.+;(\d{4})_(\d\d)_(\d\d)
    target_label: revision
    replacement: $1-$2-$3
