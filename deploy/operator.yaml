# The example operators. They also need their CRDs, and role.yaml, which `kelson-examples rbac` prints.
apiVersion: v1
kind: Namespace
metadata:
  name: kelson-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kelson-examples
  namespace: kelson-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kelson-examples
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kelson-examples
subjects:
  - kind: ServiceAccount
    name: kelson-examples
    namespace: kelson-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kelson-examples
  namespace: kelson-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kelson-examples
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kelson-examples
    spec:
      serviceAccountName: kelson-examples
      # Passes get 25 s to finish; then events are flushed and the Lease is released.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kelson-examples
      containers:
        - name: operator
          image: kelson-examples:0.1.0
          args: [run, --leader-elect, "--metrics-addr=0.0.0.0:8080"]
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
