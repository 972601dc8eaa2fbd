{{- /* Sets every resource's conditions to Unknown, while the operator's account still may. */}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name | trunc 53 | trimSuffix "-" }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 90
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
      serviceAccountName: {{ include "sluice.name" . }}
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
            # No failure here is worth holding up the uninstall, so it always ends in time and with 0.
            - |
              const [namespace, ...served] = process.argv.slice(1);
              setTimeout(() => process.exit(0), 40_000);
              await import('/app/dist/operator/cli/uninstall-hook.js')
                .then((hook) => hook.beforeUninstall(namespace, served, AbortSignal.timeout(40_000)))
                .catch(console.error);
              process.exit(0);
            - {{ .Release.Namespace | quote }}
            {{- range .Values.namespaces }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
