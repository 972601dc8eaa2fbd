# Generated from charts/sluice by deploy/render.
apiVersion: v1
kind: Namespace
metadata:
  name: sluice-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice-operator
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/instance: "sluice"
      app.kubernetes.io/component: operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-operator
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-operator
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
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
kind: ClusterRole
metadata:
  name: sluice-operator-view
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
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
  name: sluice-operator-edit
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-operator
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-operator }
subjects:
  - { kind: ServiceAccount, name: sluice-operator, namespace: "sluice-system" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-operator-lease
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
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
  name: sluice-operator-lease
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice-operator-lease }
subjects:
  - { kind: ServiceAccount, name: sluice-operator, namespace: "sluice-system" }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice-operator
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/instance: "sluice"
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/instance: "sluice"
        app.kubernetes.io/component: operator
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: sluice-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      nodeSelector: {}
      tolerations: []
      affinity: {}
      priorityClassName: ""
      imagePullSecrets: []
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/instance: "sluice"
              app.kubernetes.io/component: operator
      containers:
        - name: operator
          image: "sluice:0.1.0"
          command: [node, /app/dist/operator/cli/bin.js, operator]
          args:
            - "--image=sluice:0.1.0"
            - "--lease-namespace=sluice-system"
            - "--log-level=info"
            - --concurrent-upgrades=1
          ports:
            - { name: probes, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 3
            failureThreshold: 6
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"160Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
