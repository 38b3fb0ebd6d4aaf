# Each built-in kind that has an immutable field. `refusals.rs` describes the format.
kind: v1/ConfigMap
object: {immutable: true, data: {a: b}}
cases:
  - change: {data: {a: c}, binaryData: {b: MQ==}}
    immutable: data, binaryData
    refused:
      - 'binaryData: Forbidden: field is immutable when `immutable` is set'
      - 'data: Forbidden: field is immutable when `immutable` is set'
  - change: {immutable: false}
    immutable: immutable
    refused: ['immutable: Forbidden: field is immutable when `immutable` is set']
---
kind: v1/Secret
object: {immutable: true, data: {a: MQ==}}
cases:
  - change: {data: {a: Mg==}}
    immutable: data
    refused: ['data: Forbidden: field is immutable when `immutable` is set']
  - change: {type: other}
    immutable: type
    refused: ['type: Invalid value: field is immutable']
---
kind: v1/Service
object: {spec: {ports: [{port: 80}]}}
cases:
  - change: {spec: {clusterIP: None}}
    immutable: spec.clusterIP
    refused: ['spec.clusterIPs[0]: Invalid value: may not change once set']
  - change: {spec: {clusterIP: None, sessionAffinity: Sticky}}
    refused:
      - 'spec.clusterIPs[0]: Invalid value: may not change once set'
      - 'spec.sessionAffinity: Unsupported value: supported values: "ClientIP", "None"'
---
kind: v1/Service
object: {spec: {clusterIP: None, selector: {app: a}, ports: [{port: 80}]}}
cases:
  - change: {spec: {clusterIP: null, type: NodePort}}
    immutable: spec.clusterIP
    refused: ["spec.clusterIPs[0]: Invalid value: may not be set to 'None' for NodePort services"]
  - change: {spec: {type: NodePort}}
    refused: ["spec.clusterIPs[0]: Invalid value: may not be set to 'None' for NodePort services"]
---
kind: v1/Service
object: {spec: {type: LoadBalancer, loadBalancerClass: a, externalTrafficPolicy: Local, ports: [{port: 80}]}}
cases:
  - change: {spec: {loadBalancerClass: b}}
    immutable: spec.loadBalancerClass
    refused: ['spec.loadBalancerClass: Invalid value: may not change once set']
  - change: {spec: {healthCheckNodePort: 30078}}
    immutable: spec.healthCheckNodePort
    refused: ['spec.healthCheckNodePort: Forbidden: field is immutable']
---
kind: v1/PersistentVolumeClaim
object: {spec: {accessModes: [ReadWriteOnce], storageClassName: a, resources: {requests: {storage: 1024Mi}}}}
cases:
  - change: {spec: {storageClassName: b}}
    immutable: spec.storageClassName
    refused: ['spec: Forbidden: spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims']
  - change: {spec: {volumeMode: Block}}
    immutable: spec.volumeMode
    refused:
      - 'spec: Forbidden: spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims'
      - 'volumeMode: Invalid value: field is immutable'
  - change: {spec: {accessModes: [ReadWriteMany]}}
    immutable: spec.accessModes
    refused: ['spec: Forbidden: spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims']
  - change: {spec: {volumeMode: block}}
    refused:
      - 'spec.volumeMode: Unsupported value: supported values: "Block", "Filesystem"'
      - 'spec: Forbidden: spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims'
      - 'volumeMode: Invalid value: field is immutable'
---
kind: v1/PersistentVolumeClaim
object: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}
status: {phase: Bound, capacity: {storage: 2Gi}}
cases:
  - change: {spec: {resources: {requests: {storage: 1Gi}}}}
    refused: ['spec.resources.requests.storage: Forbidden: field can not be less than status.capacity']
---
kind: v1/PersistentVolume
object: {spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, storageClassName: none, local: {path: /a}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}}
cases:
  - change: {spec: {local: {path: /b}, capacity: {storage: 2Gi}}}
    immutable: spec.local
    refused: ['spec.persistentvolumesource: Forbidden: spec.persistentvolumesource is immutable after creation']
  - change: {spec: {volumeMode: Block}}
    immutable: spec.volumeMode
    refused: ['volumeMode: Invalid value: field is immutable']
  - change: {spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}}
    immutable: spec.nodeAffinity
    refused: ['nodeAffinity: Invalid value: field is immutable, except for updating from beta label to GA']
---
kind: v1/Pod
object: {spec: {automountServiceAccountToken: false, tolerations: [{key: a, operator: Exists}], containers: [{name: c, image: i}]}}
cases:
  - change: {spec: {hostname: b, containers: [{name: c, image: j}]}}
    immutable: spec.hostname
    refused: ['spec: Forbidden: pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)']
  - change: {spec: {containers: [{name: c, image: i, args: [a]}]}}
    immutable: spec.containers
    refused: ['spec: Forbidden: pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)']
  - change: {spec: {containers: [{name: c, image: i}, {name: d, image: i}]}}
    immutable: spec.containers
    refused: ['spec.containers: Forbidden: pod updates may not add or remove containers']
  - change: {spec: {tolerations: [{key: b, operator: Exists}]}}
    immutable: spec.tolerations
    refused: ['spec.tolerations: Forbidden: existing toleration can not be modified except its tolerationSeconds']
---
kind: v1/Node
object: {spec: {providerID: a, podCIDRs: [127.1.0.0/24]}}
cases:
  - change: {spec: {providerID: b}}
    immutable: spec.providerID
    refused: ['spec.providerID: Forbidden: node updates may not change providerID except from "" to valid']
  - change: {spec: {externalID: b}}
    immutable: spec.externalID
    refused: ['spec.externalID: Forbidden: may not be updated']
---
kind: v1/ResourceQuota
object: {spec: {scopes: [BestEffort]}}
cases:
  - change: {spec: {scopes: [Terminating]}}
    immutable: spec.scopes
    refused: ['spec.scopes: Invalid value: field is immutable']
---
kind: apps/v1/Deployment
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}}
    immutable: spec.selector
    refused: ['spec.selector: Invalid value: field is immutable']
---
kind: apps/v1/ReplicaSet
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}}
    immutable: spec.selector
    refused: ['spec.selector: Invalid value: field is immutable']
---
kind: apps/v1/DaemonSet
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}}
    immutable: spec.selector
    refused: ['spec.selector: Invalid value: field is immutable']
---
kind: apps/v1/StatefulSet
object: {spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]}}
cases:
  - change: {spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}}
    immutable: spec.selector
    refused: ["spec: Forbidden: updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden"]
  - change: {spec: {serviceName: b, replicas: 2}}
    immutable: spec.serviceName
    refused: ["spec: Forbidden: updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden"]
  - change: {spec: {podManagementPolicy: Parallel}}
    immutable: spec.podManagementPolicy
    refused: ["spec: Forbidden: updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden"]
  - change: {spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]}}
    immutable: spec.volumeClaimTemplates
    refused: ["spec: Forbidden: updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden"]
---
kind: apps/v1/ControllerRevision
object: {revision: 1, data: {a: 1}}
cases:
  - change: {data: {a: 2}}
    immutable: data
    refused: ['data: Invalid value: field is immutable']
---
kind: batch/v1/Job
object: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
cases:
  - change: {spec: {template: {spec: {containers: [{name: c, image: j}]}}}}
    immutable: spec.template
    refused: ['spec.template: Invalid value: field is immutable']
  - change: {spec: {completions: 2}}
    immutable: spec.completions
    refused: ['spec.completions: Invalid value: field is immutable']
  - change: {spec: {completionMode: Indexed, backoffLimitPerIndex: 1}}
    immutable: spec.completionMode, spec.backoffLimitPerIndex
    refused:
      - 'spec.backoffLimitPerIndex: Invalid value: field is immutable'
      - 'spec.completionMode: Invalid value: field is immutable'
  - change: {spec: {managedBy: a.test/a}}
    immutable: spec.managedBy
    refused: ['spec.managedBy: Invalid value: field is immutable']
---
kind: rbac.authorization.k8s.io/v1/RoleBinding
object: {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}}
cases:
  - change: {roleRef: {name: b}}
    immutable: roleRef
    refused: ['roleRef: Invalid value: cannot change roleRef']
---
kind: rbac.authorization.k8s.io/v1/ClusterRoleBinding
object: {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}}
cases:
  - change: {roleRef: {name: b}}
    immutable: roleRef
    refused: ['roleRef: Invalid value: cannot change roleRef']
---
kind: apiextensions.k8s.io/v1/CustomResourceDefinition
object: {metadata: {name: fixtures.immutable.test}, spec: {group: immutable.test, scope: Cluster, names: {kind: Fixture, plural: fixtures}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
cases:
  - change: {spec: {scope: Namespaced}}
    immutable: spec.scope
    refused: ['spec.scope: Invalid value: field is immutable']
  - change: {spec: {names: {kind: Other}}}
    immutable: spec.names.kind
    refused: ['spec.names.kind: Invalid value: field is immutable']
---
kind: discovery.k8s.io/v1/EndpointSlice
object: {addressType: IPv4, endpoints: []}
cases:
  - change: {addressType: IPv6}
    immutable: addressType
    refused: ['addressType: Invalid value: field is immutable']
---
kind: events.k8s.io/v1/Event
object: {eventTime: "2030-01-01T00:00:00.000000Z", type: Normal, action: A, reason: A, note: a, reportingController: a.test/a, reportingInstance: a, regarding: {kind: Pod, namespace: a, name: a}}
cases:
  - change: {reason: B, note: b}
    immutable: reason, note
    refused:
      - 'message: Invalid value: field is immutable'
      - 'reason: Invalid value: field is immutable'
  - change: {regarding: {name: b}}
    immutable: regarding
    refused: ['involvedObject: Invalid value: field is immutable']
---
kind: networking.k8s.io/v1/IngressClass
object: {spec: {controller: a.test/a}}
cases:
  - change: {spec: {controller: a.test/b}}
    immutable: spec.controller
    refused: ['spec.controller: Invalid value: field is immutable']
---
kind: networking.k8s.io/v1/IPAddress
object: {metadata: {name: 127.2.0.1}, spec: {parentRef: {resource: things, name: a}}}
cases:
  - change: {spec: {parentRef: {name: b}}}
    immutable: spec.parentRef
    refused: ['spec.parentRef: Invalid value: field is immutable']
---
kind: networking.k8s.io/v1/ServiceCIDR
object: {spec: {cidrs: [10.96.0.0/24]}}
cases:
  - change: {spec: {cidrs: [10.96.1.0/24]}}
    immutable: spec.cidrs[0]
    refused: ['spec.cidrs[0]: Invalid value: field is immutable']
---
kind: node.k8s.io/v1/RuntimeClass
object: {handler: a}
cases:
  - change: {handler: b}
    immutable: handler
    refused: ['handler: Invalid value: field is immutable']
---
kind: scheduling.k8s.io/v1/PriorityClass
object: {value: 1}
cases:
  - change: {value: 2, preemptionPolicy: Never}
    immutable: value, preemptionPolicy
    refused:
      - 'preemptionPolicy: Invalid value: field is immutable'
      - 'value: Forbidden: may not be changed in an update.'
---
kind: storage.k8s.io/v1/StorageClass
object: {provisioner: a.test/a, parameters: {a: a}}
cases:
  - change: {parameters: {a: b}}
    immutable: parameters
    refused: ['parameters: Forbidden: updates to parameters are forbidden.']
  - change: {provisioner: a.test/b, reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer}
    immutable: provisioner, reclaimPolicy, volumeBindingMode
    refused:
      - 'provisioner: Forbidden: updates to provisioner are forbidden.'
      - 'reclaimPolicy: Forbidden: updates to reclaimPolicy are forbidden.'
      - 'volumeBindingMode: Invalid value: field is immutable'
---
kind: storage.k8s.io/v1/VolumeAttributesClass
object: {driverName: a, parameters: {a: a}}
cases:
  - change: {driverName: b, parameters: {a: b}}
    immutable: driverName, parameters
    refused:
      - 'driverName: Forbidden: updates to driverName are forbidden.'
      - 'parameters: Forbidden: updates to parameters are forbidden.'
---
kind: storage.k8s.io/v1/CSIDriver
object: {spec: {attachRequired: true}}
cases:
  - change: {spec: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}}
    immutable: spec.attachRequired, spec.volumeLifecycleModes
    refused:
      - 'spec.attachedRequired: Invalid value: field is immutable'
      - 'spec.volumeLifecycleModes: Invalid value: field is immutable'
---
kind: storage.k8s.io/v1/CSINode
object: {spec: {drivers: [{name: a, nodeID: a}]}}
cases:
  - change: {spec: {drivers: [{name: a, nodeID: b}]}}
    immutable: spec.drivers
    refused: ['spec.drivers: Invalid value: field is immutable']
---
kind: storage.k8s.io/v1/CSIStorageCapacity
object: {storageClassName: a}
cases:
  - change: {storageClassName: b, nodeTopology: {matchLabels: {a: b}}}
    immutable: nodeTopology, storageClassName
    refused:
      - 'nodeTopology: Invalid value: field is immutable'
      - 'storageClassName: Invalid value: field is immutable'
---
kind: storage.k8s.io/v1/VolumeAttachment
object: {spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}}
cases:
  - change: {spec: {nodeName: b}}
    immutable: spec.nodeName
    refused: ['spec: Invalid value: field is immutable']
---
kind: resource.k8s.io/v1/ResourceClaim
object: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
cases:
  - change: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: b}}]}}}
    immutable: spec.devices
    refused: ['spec: Invalid value: field is immutable']
---
kind: resource.k8s.io/v1/ResourceClaimTemplate
object: {spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}}
cases:
  - change: {spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: b}}]}}}}
    immutable: spec.spec
    refused: ['spec: Invalid value: field is immutable']
---
kind: resource.k8s.io/v1/ResourceSlice
object: {spec: {driver: a.test, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}}}
cases:
  - change: {spec: {driver: b.test, nodeName: b, pool: {name: b}}}
    immutable: spec.pool.name, spec.driver, spec.nodeName
    refused:
      - 'spec.driver: Invalid value: field is immutable'
      - 'spec.nodeName: Invalid value: field is immutable'
      - 'spec.pool.name: Invalid value: field is immutable'
