{{- define "sluice.monitoringMetadata" -}}
name: {{ include "sluice.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "sluice.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "sluice.monitoringMetadata" . | nindent 2 }}
spec:
  namespaceSelector:
    {{- if .Values.namespaces }}
    matchNames: {{ append .Values.namespaces .Release.Namespace | uniq | toJson }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  podMetricsEndpoints:
    - port: probes
      # The operator's metrics have the namespace of the resource that they are about.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]
          targetLabel: name
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: component
{{- end }}

{{- if .Values.monitoring.alerts }}
{{- $alerts := .Files.Get "monitoring/alerts.yaml" | fromYaml }}
{{- range (first $alerts.groups).rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $.Values.monitoring.runbookUrl (lower .alert)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "sluice.monitoringMetadata" . | nindent 2 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sluice.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: '1'
data:
  {{- range $id, $dashboard := .Files.Get "monitoring/dashboards.yaml" | fromYaml }}
  sluice-{{ $id }}.json: {{ include "sluice.dashboard" (set $dashboard "id" $id) | fromYaml | toJson | quote }}
  {{- end }}
{{- end }}
