{{- /* `helm test`: the operator runs a small service, and a pod calls it. */}}
{{- $name := printf "%s-test" (.Release.Name | replace "." "-" | trunc 28 | trimSuffix "-" | printf "helm-%s") }}
{{- $namespace := first .Values.namespaces | default .Release.Namespace }}
apiVersion: sluice.dev/v1alpha1
kind: RpcCluster
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  module:
    inline: export const ping = () => 'pong';
  networkPolicy:
    clients: [{ podSelector: { matchLabels: { sluice.dev/test: {{ $name }} } } }]
  podTemplate:
    spec:
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: { sluice.dev/test: {{ $name }} }
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: '1'
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: call
      image: {{ include "sluice.image" . | quote }}
      command: [node, --input-type=module, --eval]
      args:
        - |
          const body = '{"jsonrpc":"2.0","id":1,"method":"ping"}';
          const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
          for (const end = Date.now() + 180_000; Date.now() < end; await new Promise((r) => setTimeout(r, 1000))) {
            const answer = await fetch('http://{{ $name }}-rpc:8080', request).then((it) => it.json(), (error) => error.cause);
            console.log(answer?.code ?? answer);
            if (answer?.result === 'pong') process.exit(0);
          }
          process.exit(1);
      resources:
        requests: { cpu: 50m, memory: 64Mi }
        limits: { memory: 128Mi }
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
