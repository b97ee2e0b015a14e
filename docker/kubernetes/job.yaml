# Runs `pipe` itself in the cluster. Apply rbac.yaml first, name your two images below, and give it its settings:
#   kubectl --namespace pipe create secret generic pipe --from-env-file .env
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: pipe, namespace: pipe }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 20Gi } }
---
apiVersion: batch/v1
kind: Job
metadata: { name: pipe, namespace: pipe }
spec:
  # An engine that is killed or evicted starts again and resumes. A run that has ended stays ended.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - { action: FailJob, onExitCodes: { operator: In, values: [1, 2, 3, 4, 5] } }
  template:
    spec:
      serviceAccountName: pipe
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: pipe
          image: registry.example.com/pipe:1
          command: [pipe, run, saas, --sandbox, kubernetes, --project, /work/app]
          workingDir: /work
          envFrom:
            - secretRef: { name: pipe }
          env:
            - { name: PIPE_IMAGE, value: "registry.example.com/pipe-sandbox:1" }
            - { name: PIPE_KUBERNETES_NAMESPACE, value: pipe-sandboxes }
            - { name: HOME, value: /work }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - { name: work, persistentVolumeClaim: { claimName: pipe } }
