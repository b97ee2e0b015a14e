# The least that `pipe --sandbox kubernetes` needs. Give it a namespace of its own:
# whoever may create jobs in a namespace can read its secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: pipe-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: pipe
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: pipe, namespace: pipe }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: pipe, namespace: pipe-sandboxes }
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, get, patch, delete] }
  - { apiGroups: [""], resources: [pods, events], verbs: [list] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: pipe, namespace: pipe-sandboxes }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: pipe }
subjects:
  - { kind: ServiceAccount, name: pipe, namespace: pipe }
