apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kelson-examples
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - persistentvolumeclaims
  - secrets
  - services
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - impersonate
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - db.vendor.example
  resources:
  - databases
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - demo.kelson.example
  resources:
  - extensions
  - shops
  - sites
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - demo.kelson.example
  resources:
  - extensions/status
  - shops/status
  - sites/status
  verbs:
  - patch
- apiGroups:
  - demo.kelson.example
  resources:
  - shops/finalizers
  - sites/finalizers
  verbs:
  - update
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - kelson-examples
  resources:
  - leases
  verbs:
  - get
  - update
