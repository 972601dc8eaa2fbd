{{- /* Grafana's model of a dashboard in monitoring/dashboards.yaml. */}}
{{- define "sluice.dashboard" -}}
uid: sluice-{{ .id }}
title: {{ .title | quote }}
tags: [sluice]
schemaVersion: 39
refresh: 30s
time: { from: now-1h, to: now }
templating:
  list:
    - { name: datasource, type: datasource, query: prometheus }
    - name: namespace
      type: query
      refresh: 2
      datasource: { type: prometheus, uid: $datasource }
      query: 'label_values(sluice_threads{component="{{ .component }}"}, namespace)'
    - name: name
      type: query
      refresh: 2
      datasource: { type: prometheus, uid: $datasource }
      query: 'label_values(sluice_threads{component="{{ .component }}", namespace="$namespace"}, name)'
panels:
{{- $cluster := `namespace="$namespace", name="$name"` }}
{{- $pods := printf `%s, component="%s"` $cluster .component }}
{{- range $at, $panel := .panels }}
  - id: {{ add1 $at }}
    type: timeseries
    title: {{ $panel.title | quote }}
    datasource: { type: prometheus, uid: $datasource }
    gridPos: { w: 8, h: 8, x: {{ mul 8 (mod $at 3) }}, "y": {{ mul 8 (div $at 3) }} }
    fieldConfig: { defaults: { unit: {{ $panel.unit | default "short" }}, min: 0 }, overrides: [] }
    targets:
    {{- range $legend, $query := $panel.queries }}
      - refId: {{ $legend | quote }}
        legendFormat: {{ $legend | quote }}
        expr: {{ $query | replace "PODS" $pods | replace "CLUSTER" $cluster | quote }}
    {{- end }}
{{- end }}
{{- end }}
