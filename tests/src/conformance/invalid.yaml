# Objects that cannot be created. `refusals.rs` describes the format.
kind: apps/v1/Deployment
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}}}
    refused: ["spec.strategy.rollingUpdate: Forbidden: may not be specified when strategy `type` is 'Recreate'"]
  - change: {spec: {strategy: {type: recreate}}}
    refused: ['spec.strategy: Unsupported value: supported values: "Recreate", "RollingUpdate"']
  - change: {spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}}}
    refused: ['spec.strategy.rollingUpdate.maxUnavailable: Invalid value: may not be 0 when `maxSurge` is 0']
  - change: {spec: {strategy: {rollingUpdate: {maxSurge: one, maxUnavailable: 101%}}}}
    refused:
      - "spec.strategy.rollingUpdate.maxSurge: Invalid value: a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')"
      - 'spec.strategy.rollingUpdate.maxUnavailable: Invalid value: must not be greater than 100%'
  - change: {spec: {replicas: -1, minReadySeconds: 600}}
    refused:
      - 'spec.progressDeadlineSeconds: Invalid value: must be greater than minReadySeconds'
      - 'spec.replicas: Invalid value: must be greater than or equal to 0'
  - change: {spec: {selector: {matchLabels: {app: b}}}}
    refused: ['spec.template.metadata.labels: Invalid value: `selector` does not match template `labels`']
  - change: {spec: {selector: {matchExpressions: [{key: app, operator: in}]}}}
    refused:
      - 'spec.selector.matchExpressions[0].operator: Invalid value: not a valid selector operator'
      - 'spec.selector: Invalid value: invalid label selector'
  - change: {spec: {template: {spec: {volumes: [{name: v, secret: {secretName: s}, configMap: {name: m}}], containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]}}}}
    refused:
      - 'spec.template.spec.containers[0].volumeMounts[0].name: Not found'
      - 'spec.template.spec.volumes[0].configMap: Forbidden: may not specify more than 1 volume type'
  - change: {spec: {template: {spec: {volumes: [{name: v, emptyDir: {}, downwardAPI: {}}, {name: w, hostPath: {path: /w, type: directory}}, {name: x}, {name: x}]}}}}
    refused:
      - 'spec.template.spec.volumes[0].downwarAPI: Forbidden: may not specify more than 1 volume type'
      - 'spec.template.spec.volumes[1].hostPath.type: Unsupported value: supported values: "", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"'
      - 'spec.template.spec.volumes[3].name: Duplicate value'
  - change: {spec: {template: {spec: {restartPolicy: always, dnsPolicy: None, serviceAccountName: A}}}}
    refused:
      - 'spec.template.spec.dnsConfig: Required value: must provide `dnsConfig` when `dnsPolicy` is None'
      - 'spec.template.spec.restartPolicy: Unsupported value: supported values: "Always"'
      - 'spec.template.spec.restartPolicy: Unsupported value: supported values: "Always", "OnFailure", "Never"'
      - "spec.template.spec.serviceAccountName: Invalid value: a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')"
  - change: {spec: {template: {spec: {tolerations: [{key: a, operator: Exists, value: b}, {effect: noSchedule}]}}}}
    refused:
      - "spec.template.spec.tolerations[0].operator: Invalid value: value must be empty when `operator` is 'Exists'"
      - 'spec.template.spec.tolerations[1].effect: Unsupported value: supported values: "NoSchedule", "PreferNoSchedule", "NoExecute"'
      - 'spec.template.spec.tolerations[1].operator: Invalid value: operator must be Exists when `key` is empty, which means "match all values and all keys"'
  - change: {spec: {template: {spec: {initContainers: [{name: c, image: i, readinessProbe: {exec: {command: [a]}}}]}}}}
    refused:
      - 'spec.template.spec.initContainers[0].name: Duplicate value'
      - 'spec.template.spec.initContainers[0].readinessProbe: Forbidden: may not be set for init containers without restartPolicy=Always'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, imagePullPolicy: always, terminationMessagePolicy: file}]}}}}
    refused:
      - 'spec.template.spec.containers[0].imagePullPolicy: Unsupported value: supported values: "Always", "IfNotPresent", "Never"'
      - 'spec.template.spec.containers[0].terminationMessagePolicy: Unsupported value: supported values: "File", "FallbackToLogsOnError"'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B=, valueFrom: {}}]}]}}}}
    refused:
      - 'spec.template.spec.containers[0].env[0].valueFrom: Invalid value: may not be specified when `value` is not empty'
      - "spec.template.spec.containers[0].env[1].name: Invalid value: a valid environment variable name must consist only of printable ASCII characters other than '='"
      - 'spec.template.spec.containers[0].env[1].valueFrom: Invalid value: must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {fieldRef: {fieldPath: name}, secretKeyRef: {name: s, key: ""}}}]}]}}}}
    refused:
      - 'spec.template.spec.containers[0].env[0].valueFrom.fieldRef.fieldPath: Invalid value: error converting fieldPath: field label not supported: name'
      - 'spec.template.spec.containers[0].env[0].valueFrom.secretKeyRef.key: Required value'
      - 'spec.template.spec.containers[0].env[0].valueFrom: Invalid value: may not have more than one field specified at a time'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, envFrom: [{secretRef: {name: s}, configMapRef: {name: m}}]}]}}}}
    refused: ['spec.template.spec.containers[0].envFrom: Invalid value: may not have more than one field specified at a time']
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, ports: [{name: web, containerPort: 80}, {name: web, containerPort: 81, protocol: tcp}, {name: far-too-long-a-name, containerPort: 70000}]}]}}}}
    refused:
      - 'spec.template.spec.containers[0].ports[1].name: Duplicate value'
      - 'spec.template.spec.containers[0].ports[1].protocol: Unsupported value: supported values: "SCTP", "TCP", "UDP"'
      - 'spec.template.spec.containers[0].ports[2].containerPort: Invalid value: must be between 1 and 65535, inclusive'
      - 'spec.template.spec.containers[0].ports[2].name: Invalid value: must be no more than 15 characters'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, livenessProbe: {httpGet: {port: 80}, tcpSocket: {port: 80}, successThreshold: 2}, readinessProbe: {periodSeconds: 1}}]}}}}
    refused:
      - 'spec.template.spec.containers[0].livenessProbe.successThreshold: Invalid value: must be 1'
      - 'spec.template.spec.containers[0].livenessProbe.tcpSocket: Forbidden: may not specify more than 1 handler type'
      - 'spec.template.spec.containers[0].readinessProbe: Required value: must specify a handler type'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, startupProbe: {httpGet: {port: "80", scheme: http}}, lifecycle: {preStop: {exec: {}, sleep: {seconds: 1}}}}]}}}}
    refused:
      - 'spec.template.spec.containers[0].lifecycle.preStop.exec.command: Required value'
      - 'spec.template.spec.containers[0].lifecycle.preStop.sleep: Forbidden: may not specify more than 1 handler type'
      - 'spec.template.spec.containers[0].startupProbe.httpGet.port: Invalid value: must contain at least one letter (a-z)'
      - 'spec.template.spec.containers[0].startupProbe.httpGet.scheme: Unsupported value: supported values: "HTTP", "HTTPS"'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 2, memory: -1}, limits: {cpu: 1}}}]}}}}
    refused:
      - 'spec.template.spec.containers[0].resources.requests: Invalid value: must be less than or equal to cpu limit of 1'
      - 'spec.template.spec.containers[0].resources.requests[memory]: Invalid value: must be greater than or equal to 0'
  - change: {spec: {template: {spec: {containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v, subPath: ../a}, {name: v, mountPath: /v}]}]}}}}
    refused:
      - "spec.template.spec.containers[0].volumeMounts.subPath: Invalid value: must not contain '..'"
      - 'spec.template.spec.containers[0].volumeMounts[0].name: Not found'
      - 'spec.template.spec.containers[0].volumeMounts[1].mountPath: Invalid value: must be unique'
      - 'spec.template.spec.containers[0].volumeMounts[1].name: Not found'
---
kind: apps/v1/StatefulSet
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeMode: filesystem}}]}}
    refused: ['spec.volumeClaimTemplates[0].spec.volumeMode: Unsupported value: supported values: "Block", "Filesystem"']
  - change: {spec: {podManagementPolicy: parallel, serviceName: a.b, persistentVolumeClaimRetentionPolicy: {whenScaled: delete}}}
    refused:
      - 'spec.persistentVolumeClaimRetentionPolicy.whenScaled: Unsupported value: supported values: "Retain", "Delete"'
      - "spec.podManagementPolicy: Invalid value: must be 'OrderedReady' or 'Parallel'"
      - 'spec.serviceName: Invalid value: must not contain dots'
  - change: {spec: {updateStrategy: {type: OnDelete, rollingUpdate: {partition: 1}}}}
    refused: ["spec.updateStrategy.rollingUpdate: Invalid value: only allowed for updateStrategy 'RollingUpdate'"]
  - change: {spec: {updateStrategy: {type: Recreate}}}
    refused: ["spec.updateStrategy: Invalid value: must be 'RollingUpdate' or 'OnDelete'"]
  - change: {spec: {template: {spec: {containers: [{name: c}]}}}}
    refused: ['spec.template.spec.containers[0].image: Required value']
---
kind: apps/v1/DaemonSet
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {updateStrategy: {rollingUpdate: {maxSurge: 1}}}}
    refused: ['spec.updateStrategy.rollingUpdate.maxSurge: Invalid value: may not be set when maxUnavailable is non-zero']
  - change: {spec: {updateStrategy: {type: Recreate}}}
    refused: ['spec.updateStrategy: Unsupported value: supported values: "RollingUpdate", "OnDelete"']
---
kind: batch/v1/Job
object: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {template: {spec: {restartPolicy: null}}}}
    refused: ['spec.template.spec.restartPolicy: Required value: valid values: "OnFailure", "Never"']
  - change: {spec: {completionMode: indexed, ttlSecondsAfterFinished: -1}}
    refused:
      - 'spec.completionMode: Unsupported value: supported values: "NonIndexed", "Indexed"'
      - 'spec.ttlSecondsAfterFinished: Invalid value: must be greater than or equal to 0'
  - change: {spec: {completionMode: Indexed, parallelism: 2}}
    refused: ['spec.completions: Required value: when completion mode is Indexed']
  - change: {spec: {template: {metadata: {labels: {job-name: other}}}}}
    refused: ["spec.template.metadata.labels[job-name]: Invalid value: must be 'a'"]
  - change: {metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}}
    refused: ['spec.template.labels: Invalid value: must be no more than 63 characters']
---
kind: batch/v1/CronJob
object: {spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}}}
cases:
  - change: {spec: {schedule: "* * *"}}
    refused: ['spec.schedule: Invalid value: expected exactly 5 fields, found 3: [* * *]']
  - change: {spec: {schedule: "@often"}}
    refused: ['spec.schedule: Invalid value: unrecognized descriptor: @often']
---
kind: v1/Service
object: {spec: {ports: [{port: 80}]}}
cases:
  - change: {spec: {ports: [{port: 80}, {port: 81}]}}
    refused:
      - 'spec.ports[0].name: Required value'
      - 'spec.ports[1].name: Required value'
  - change: {spec: {ports: [{name: a, port: 80}, {name: a, port: 80}]}}
    refused:
      - 'spec.ports[1].name: Duplicate value'
      - 'spec.ports[1]: Duplicate value'
  - change: {spec: {ports: null}}
    refused: ['spec.ports: Required value']
  - change: {spec: {ports: [{port: 0, protocol: HTTP}]}}
    refused:
      - 'spec.ports[0].port: Invalid value: must be between 1 and 65535, inclusive'
      - 'spec.ports[0].protocol: Unsupported value: supported values: "SCTP", "TCP", "UDP"'
      - 'spec.ports[0].targetPort: Invalid value: must be between 1 and 65535, inclusive'
  - change: {spec: {type: clusterIP, sessionAffinity: Sticky}}
    refused:
      - 'spec.sessionAffinity: Unsupported value: supported values: "ClientIP", "None"'
      - 'spec.type: Unsupported value: supported values: "ClusterIP", "ExternalName", "LoadBalancer", "NodePort"'
  - change: {spec: {ports: [{port: 80, nodePort: 30001}], externalTrafficPolicy: Local, loadBalancerClass: a}}
    refused:
      - 'spec.externalTrafficPolicy: Invalid value: may only be set for externally-accessible services'
      - "spec.loadBalancerClass: Forbidden: may only be used when `type` is 'LoadBalancer'"
      - "spec.ports[0].nodePort: Forbidden: may not be used when `type` is 'ClusterIP'"
  - change: {spec: {type: NodePort, clusterIP: None}}
    refused: ["spec.clusterIPs[0]: Invalid value: may not be set to 'None' for NodePort services"]
  - change: {spec: {type: ExternalName, clusterIP: None}}
    refused:
      - 'spec.clusterIPs: Forbidden: may not be set for ExternalName services'
      - 'spec.externalName: Required value'
  - change: {spec: {clusterIP: none}}
    refused: ['spec.clusterIPs[0]: Invalid value: must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)']
  - change: {metadata: {name: 1st}}
    refused: ["metadata.name: Invalid value: a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')"]
---
kind: v1/PersistentVolumeClaim
object: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
cases:
  - change: {spec: {accessModes: [RWO], volumeMode: block}}
    refused:
      - 'spec.accessModes: Unsupported value: supported values: "ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"'
      - 'spec.volumeMode: Unsupported value: supported values: "Block", "Filesystem"'
  - change: {spec: {accessModes: [ReadWriteOnce, ReadWriteOncePod], resources: {requests: {storage: "0"}}}}
    refused:
      - 'spec.accessModes: Forbidden: may not use ReadWriteOncePod with other access modes'
      - 'spec.resources[storage]: Invalid value: must be greater than zero'
  - change: {spec: {accessModes: null, resources: null}}
    refused:
      - 'spec.accessModes: Required value: at least 1 access mode is required'
      - 'spec.resources[storage]: Required value'
---
kind: v1/ConfigMap
object: {data: {a: b}}
cases:
  - change: {data: {a/b: c, ..a: b}}
    refused:
      - "data[..a]: Invalid value: must not start with '..'"
      - "data[a/b]: Invalid value: a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')"
  - change: {binaryData: {a: MQ==}}
    refused: ['data[a]: Invalid value: duplicate of key present in binaryData']
  - change: {metadata: {name: A, labels: {/a: b c, a/b/c: ""}}}
    refused:
      - "metadata.labels: Invalid value: a qualified name must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]') with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
      - "metadata.labels: Invalid value: a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')"
      - 'metadata.labels: Invalid value: prefix part must be non-empty'
      - "metadata.name: Invalid value: a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')"
---
kind: v1/Secret
object: {data: {a: MQ==}}
cases:
  - change: {type: kubernetes.io/tls}
    refused:
      - 'data[tls.crt]: Required value'
      - 'data[tls.key]: Required value'
  - change: {type: kubernetes.io/basic-auth}
    refused:
      - 'data[password]: Required value'
      - 'data[username]: Required value'
---
kind: networking.k8s.io/v1/Ingress
object: {spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
cases:
  - change: {spec: {defaultBackend: {resource: {kind: A, name: a}}}}
    refused: ['spec.defaultBackend: Invalid value: cannot set both resource and service backends']
  - change: {spec: {defaultBackend: {service: {port: {name: web}}}}}
    refused: ['spec.defaultBackend: Invalid value: cannot set both port name & port number']
  - change: {spec: {defaultBackend: null}}
    refused: ['spec: Invalid value: either `defaultBackend` or `rules` must be specified']
  - change: {spec: {rules: [{http: {paths: [{path: a, pathType: Prefix, backend: {}}, {path: /}]}}]}}
    refused:
      - 'spec.rules[0].http.paths[0].backend: Invalid value: resource or service backend is required'
      - 'spec.rules[0].http.paths[0].path: Invalid value: must be an absolute path'
      - 'spec.rules[0].http.paths[1].pathType: Required value: pathType must be specified'
---
kind: networking.k8s.io/v1/NetworkPolicy
object: {spec: {podSelector: {}}}
cases:
  - change: {spec: {policyTypes: [ingress], ingress: [{from: [{}, {podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}], ports: [{protocol: ICMP}]}]}}
    refused:
      - 'spec.ingress[0].from[0]: Required value: must specify a peer'
      - 'spec.ingress[0].from[1]: Forbidden: may not specify both ipBlock and another peer'
      - 'spec.ingress[0].ports[0].protocol: Unsupported value: supported values: "TCP", "UDP", "SCTP"'
      - 'spec.policyTypes[0]: Unsupported value: supported values: "Ingress", "Egress"'
---
kind: policy/v1/PodDisruptionBudget
object: {spec: {minAvailable: 1}}
cases:
  - change: {spec: {maxUnavailable: 1, unhealthyPodEvictionPolicy: Never}}
    refused:
      - 'spec.unhealthyPodEvictionPolicy: Unsupported value: supported values: "AlwaysAllow", "IfHealthyBudget"'
      - 'spec: Invalid value: minAvailable and maxUnavailable cannot be both set'
---
kind: autoscaling/v2/HorizontalPodAutoscaler
object: {spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
cases:
  - change: {spec: {minReplicas: 3}}
    refused: ['spec.maxReplicas: Invalid value: must be greater than or equal to `minReplicas`']
---
kind: rbac.authorization.k8s.io/v1/Role
object: {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
cases:
  - change: {rules: [{}, {nonResourceURLs: [/], verbs: [get]}]}
    refused:
      - 'rules[0].apiGroups: Required value: resource rules must supply at least one api group'
      - 'rules[0].resources: Required value: resource rules must supply at least one resource'
      - 'rules[0].verbs: Required value: verbs must contain at least one value'
      - 'rules[1].nonResourceURLs: Invalid value: namespaced rules cannot apply to non-resource URLs'
---
kind: rbac.authorization.k8s.io/v1/ClusterRoleBinding
object: {roleRef: {kind: ClusterRole, name: a}}
cases:
  - change: {roleRef: {kind: Role}, subjects: [{kind: ServiceAccount, name: a}, {kind: Team, name: a}]}
    refused:
      - 'roleRef.kind: Unsupported value: supported values: "ClusterRole"'
      - 'subjects[0].namespace: Required value'
      - 'subjects[1].kind: Unsupported value: supported values: "ServiceAccount", "User", "Group"'
---
kind: storage.k8s.io/v1/StorageClass
object: {provisioner: a.test/a}
cases:
  - change: {reclaimPolicy: Recycle, volumeBindingMode: Later}
    refused:
      - 'reclaimPolicy: Unsupported value: supported values: "Delete", "Retain"'
      - 'volumeBindingMode: Unsupported value: supported values: "Immediate", "WaitForFirstConsumer"'
