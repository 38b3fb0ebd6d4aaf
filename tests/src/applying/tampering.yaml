object:
  apiVersion: apps/v1
  kind: Deployment
  spec:
    replicas: 2
    selector: {matchLabels: {app: a}}
    strategy: {type: Recreate}
    template:
      metadata: {labels: {app: a}}
      spec:
        nodeSelector: {disk: fast}
        tolerations: [{key: busy, operator: Exists}]
        initContainers: [{name: first, image: "a:1"}, {name: second, image: "a:1"}]
        containers:
          - name: main
            image: "a:1"
            args: [one, two]
            env: [{name: A, value: a}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
            ports: [{name: web, containerPort: 80}, {name: admin, containerPort: 90}]
            livenessProbe: {httpGet: {port: 80}}
            resources: {limits: {cpu: 500m}}
            volumeMounts: [{name: scratch, mountPath: /scratch}]
        volumes: [{name: scratch, emptyDir: {}}, {name: settings, configMap: {name: settings}}]
atomic: [/spec/template/spec/nodeSelector, /spec/template/spec/tolerations, /spec/strategy]
swaps:
  - [/spec/strategy, {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}]
  - [/spec/template/spec/containers/0/env/0, {name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]
  - [/spec/template/spec/containers/0/env/1, {name: B, value: b}]
  - [/spec/template/spec/containers/0/ports/0, {name: web, containerPort: 8080}]
  - [/spec/template/spec/containers/0/ports/0, {name: web, containerPort: 80, protocol: UDP}]
  - [/spec/template/spec/containers/0/livenessProbe, {tcpSocket: {port: 80}}]
  - [/spec/template/spec/containers/0/resources, {limits: {cpu: "2"}, requests: {cpu: "1", memory: 1Mi}}]
  - [/spec/template/spec/volumes/0, {name: scratch, hostPath: {path: /tmp}}]
  - [/spec/template/spec/volumes/1, {name: settings, secret: {secretName: s}}]
  - [/spec/template/spec/nodeSelector, {disk: fast, zone: a}]
additions:
  - {spec: {template: {spec: {containers: [{name: proxy, image: "proxy:1"}]}}}}
  - {spec: {template: {spec: {containers: [{name: main, env: [{name: THEIRS, value: "1"}]}]}}}}
  - {spec: {template: {spec: {containers: [{name: main, ports: [{name: theirs, containerPort: 7000}]}]}}}}
  - {spec: {template: {spec: {volumes: [{name: theirs, emptyDir: {}}]}}}}
  - {spec: {minReadySeconds: 5}}
---
object:
  apiVersion: apps/v1
  kind: StatefulSet
  spec:
    replicas: 1
    serviceName: a
    selector: {matchLabels: {app: a}}
    updateStrategy: {type: OnDelete}
    template:
      metadata: {labels: {app: a}}
      spec:
        containers:
          - {name: main, image: "a:1", env: [{name: A, value: a}, {name: B, value: b}], readinessProbe: {exec: {command: [ok]}}}
    volumeClaimTemplates:
      - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
atomic: [/spec/updateStrategy]
swaps:
  - [/spec/updateStrategy, {type: RollingUpdate, rollingUpdate: {partition: 1}}]
  - [/spec/template/spec/containers/0/readinessProbe, {httpGet: {port: 80}}]
  - [/spec/template/spec/containers/0/env/0, {name: A, valueFrom: {configMapKeyRef: {name: m, key: k}}}]
additions:
  - {spec: {template: {metadata: {annotations: {restarted: now}}}}}
  - {spec: {template: {spec: {containers: [{name: main, workingDir: /theirs}]}}}}
---
object:
  apiVersion: apps/v1
  kind: DaemonSet
  spec:
    selector: {matchLabels: {app: a}}
    updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
    template:
      metadata: {labels: {app: a}}
      spec:
        containers: [{name: main, image: "a:1", command: [run], securityContext: {allowPrivilegeEscalation: false}}]
        volumes: [{name: host, hostPath: {path: /var/log}}]
swaps:
  - [/spec/updateStrategy, {type: OnDelete}]
  - [/spec/updateStrategy/rollingUpdate, {maxUnavailable: 0, maxSurge: 1}]
  - [/spec/template/spec/volumes/0, {name: host, emptyDir: {}}]
additions:
  - {spec: {template: {spec: {priorityClassName: theirs}}}}
---
object:
  apiVersion: batch/v1
  kind: CronJob
  spec:
    schedule: "0 0 1 1 *"
    suspend: true
    jobTemplate:
      spec:
        template:
          spec: {restartPolicy: Never, containers: [{name: main, image: "a:1", env: [{name: A, value: a}]}]}
swaps:
  - [/spec/schedule, "0 0 2 2 *"]
  - [/spec/jobTemplate/spec/template/spec/containers/0/env/0, {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
additions:
  - {spec: {startingDeadlineSeconds: 60}}
---
object:
  apiVersion: v1
  kind: Service
  spec:
    type: ClusterIP
    sessionAffinity: None
    selector: {app: a}
    ports: [{name: web, port: 80, targetPort: 8080}, {name: dns, port: 53, protocol: UDP}]
atomic: [/spec/selector]
swaps:
  - [/spec/type, NodePort]
  - [/spec/sessionAffinity, ClientIP]
  - [/spec/selector, {app: a, track: canary}]
  - [/spec/ports/0, {name: web, port: 8000}]
  - [/spec/ports/1, {name: dns, port: 53}]
  - [/spec/ports, [{port: 443}]]
additions:
  - {spec: {ports: [{name: theirs, port: 7000}]}}
  - {spec: {publishNotReadyAddresses: true}}
---
object: {apiVersion: v1, kind: ConfigMap, data: {one: "1", two: "2"}, binaryData: {three: Mw==}}
swaps:
  - [/data, {three: "3"}]
  - [/binaryData, {one: MQ==, theirs-too: MQ==}]
  - [/data, {}]
  - [/binaryData, {}]
additions:
  - {data: {theirs: "1"}}
  - {binaryData: {theirs-too: MQ==}}
---
object: {apiVersion: v1, kind: Secret, type: Opaque, data: {user: YQ==, password: Yg==}}
swaps:
  - [/data/password, Yw==]
  - [/data, {other: Yw==}]
additions:
  - {data: {theirs: YQ==}}
---
object:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  spec: {podSelector: {}, policyTypes: [Ingress, Egress], egress: [{to: [{namespaceSelector: {}}]}]}
atomic: [/spec/podSelector, /spec/policyTypes, /spec/egress]
swaps:
  - [/spec/podSelector, {matchLabels: {app: a}}]
  - [/spec/egress/0/to/0, {ipBlock: {cidr: 127.0.0.0/8}}]
  - [/spec/egress/0/to/0/namespaceSelector, {matchLabels: {team: a}}]
additions:
  - {metadata: {annotations: {theirs: "1"}}}
---
object:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec:
    defaultBackend: {service: {name: a, port: {number: 80}}}
    rules: [{host: a.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {name: web}}}}]}}]
atomic: [/spec/rules, /spec/defaultBackend]
swaps:
  - [/spec/defaultBackend, {resource: {apiGroup: a.example, kind: Bucket, name: a}}]
  - [/spec/defaultBackend/service/port, {name: web}]
additions:
  - {spec: {ingressClassName: theirs}}
---
object:
  apiVersion: policy/v1
  kind: PodDisruptionBudget
  spec: {minAvailable: 1, selector: {}}
atomic: [/spec/selector]
swaps:
  - [/spec, {maxUnavailable: 1, selector: {}}]
  - [/spec/selector, {matchLabels: {app: a}}]
additions:
  - {spec: {unhealthyPodEvictionPolicy: AlwaysAllow}}
---
object:
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}
    maxReplicas: 3
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
atomic: [/spec/metrics]
swaps:
  - [/spec, {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: a}, minReplicas: 5, maxReplicas: 9}]
  - [/spec/metrics/0/resource/target, {type: AverageValue, averageValue: "1"}]
additions:
  - {metadata: {annotations: {theirs: "1"}}}
---
object:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}, {apiGroups: [apps], resources: [deployments], verbs: [get]}]
atomic: [/rules]
swaps:
  - [/rules/0/verbs, ["*"]]
additions:
  - {metadata: {annotations: {theirs: "1"}}}
---
object:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}
  subjects: [{kind: ServiceAccount, name: a, namespace: a}, {kind: ServiceAccount, name: b, namespace: a}]
atomic: [/subjects]
swaps:
  - [/subjects/0, {apiGroup: rbac.authorization.k8s.io, kind: Group, name: a}]
additions:
  - {metadata: {annotations: {theirs: "1"}}}
---
object: {apiVersion: v1, kind: ServiceAccount, automountServiceAccountToken: false, secrets: [{name: a}, {name: b}]}
swaps:
  - [/secrets/0, {name: c}]
additions:
  - {imagePullSecrets: [{name: theirs}]}
---
object:
  apiVersion: conformance.test/v1
  kind: Widget
  spec:
    size: 2
    steps: [one, two]
    tags: [a, b]
    parts: [{name: a, count: 1}, {name: b, count: 2}]
    settings: {a: "1"}
    selector: {}
    extra: {free: {form: 1}, list: [1, 2]}
atomic: [/spec/steps, /spec/selector, /spec/extra/list]
swaps:
  - [/spec, {}]
  - [/spec/selector, {app: a}]
  - [/spec/extra/free, text]
additions:
  - {spec: {parts: [{name: theirs}]}}
  - {spec: {settings: {theirs: "1"}}}
  - {spec: {colour: red}}
