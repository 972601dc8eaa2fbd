{{- /*
Helm takes the operators' rights away as it stops them, so a Job with an account of its own sets the conditions to
Unknown. It runs after the deletion: if it cannot start, as when the image cannot be pulled, the release is still gone.
*/}}
{{- $name := printf "%s-mark-statuses-stale" (.Release.Name | trunc 43 | trimSuffix "-") }}
{{- define "sluice.afterUninstall" -}}
helm.sh/hook: post-delete
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- include "sluice.afterUninstall" . | nindent 4 }}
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
  annotations: {{- include "sluice.afterUninstall" $ | nindent 4 }}
rules:
  - apiGroups: [sluice.dev]
    resources: [rpcclusters, brokerclusters, topics, consumergroups, brokerusers]
    verbs: [list]
  - apiGroups: [sluice.dev]
    resources: [rpcclusters/status, brokerclusters/status, topics/status, consumergroups/status, brokerusers/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  annotations: {{- include "sluice.afterUninstall" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- include "sluice.afterUninstall" . | nindent 4 }}
    helm.sh/hook-weight: '1'
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 60
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
        app.kubernetes.io/component: uninstall
        # A mesh's sidecar would keep the Job from ending.
        sidecar.istio.io/inject: 'false'
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: uninstall
          image: {{ include "sluice.image" . | quote }}
          command: [node, --input-type=module, --eval]
          args:
            # No failure here is worth failing the uninstall, so it always ends in time and with 0.
            - |
              setTimeout(() => process.exit(0), 30_000);
              await import('/app/dist/operator/cli/uninstall-hook.js')
                .then((hook) => hook.afterUninstall(process.argv.slice(1)))
                .catch(console.error);
              process.exit(0);
            {{- range .Values.namespaces }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
