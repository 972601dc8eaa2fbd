{{- $name := include "sluice.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
{{- $kind := empty .Values.namespaces | ternary "ClusterRole" "Role" }}
{{- range $namespace := .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
rules:
  # It never writes a user's spec.
  - apiGroups: [sluice.dev]
    resources: [rpcclusters, brokerclusters, topics, consumergroups, brokerusers]
    verbs: [list, watch]
  - apiGroups: [sluice.dev]
    resources: [rpcclusters/status, brokerclusters/status, topics/status, consumergroups/status, brokerusers/status]
    verbs: [patch]
  # For owner references that block a foreground deletion.
  - apiGroups: [sluice.dev]
    resources: [rpcclusters/finalizers, brokerclusters/finalizers, brokerusers/finalizers]
    verbs: [update]
  # Changing an object's owner, as a change of deletionPolicy does, takes the right to delete it.
  - apiGroups: [sluice.dev]
    resources: [brokershards]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: ['']
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  # It grows volumes. It owns or deletes one that was ever bound only under deletionPolicy: Delete.
  - apiGroups: ['']
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch, delete]
  # It deletes a broker's pods to roll them.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch, delete]
  # Default requests give way to these.
  - apiGroups: ['']
    resources: [limitranges]
    verbs: [list, watch]
  # Only events say why a claim has no volume.
  - apiGroups: ['']
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sluice-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
