{{- $aggregate := (.Values.rbac | default dict).aggregate }}
{{- if kindIs "bool" $aggregate | ternary $aggregate (empty .Values.namespaces) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sluice.name" . }}-view
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
  - apiGroups: [sluice.dev]
    resources: [rpcclusters, rpcclusters/scale, brokerclusters, brokershards, topics, consumergroups, brokerusers]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sluice.name" . }}-edit
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
  # Statuses and BrokerShards are left out, since the operator acts on what they say.
  - apiGroups: [sluice.dev]
    resources: [rpcclusters, brokerclusters, topics, consumergroups, brokerusers]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [sluice.dev]
    resources: [rpcclusters/scale]
    verbs: [update, patch]
{{- end }}
