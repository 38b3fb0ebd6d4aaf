# A CRD with each sort of check, and then edits of one of its objects.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.rules.conformance.test}
spec:
  group: rules.conformance.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-validations:
            - {rule: "!has(self.spec.owner) || self.spec.owner != self.metadata.name"}
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: self.low <= self.high, messageExpression: "'low is above ' + 'high'", fieldPath: .low}
              properties:
                low: {type: integer}
                high: {type: integer, multipleOf: 2}
                owner: {type: string, minLength: 1, maxLength: 8, pattern: '^\w+$'}
                engine:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: engine is immutable}]
                size:
                  type: string
                  maxLength: 16
                  x-kubernetes-validations:
                    - {rule: "!quantity(self).isLessThan(quantity(oldSelf))", message: cannot shrink, reason: FieldValueForbidden}
                epoch:
                  type: integer
                  x-kubernetes-validations: [{rule: "oldSelf.hasValue() || self == 1", optionalOldSelf: true}]
                share: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1}
                since: {type: string, format: date-time}
                address: {type: string, format: ipv4}
                id: {type: string, format: uuid}
                every: {type: string, format: duration}
                source:
                  type: object
                  properties: {url: {type: string}, path: {type: string}}
                  oneOf: [{required: [url]}, {required: [path]}]
                labels:
                  type: object
                  maxProperties: 2
                  additionalProperties:
                    type: string
                    maxLength: 8
                    x-kubernetes-validations: [{rule: self.lowerAscii() == self}]
                members:
                  type: array
                  minItems: 1
                  maxItems: 4
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}, term: {type: integer}}
                    x-kubernetes-validations: [{rule: self.term >= oldSelf.term, message: a term only grows}]
---
kind: rules.conformance.test/v1/Gadget
object: {spec: {low: 1, high: 2, engine: a, size: 1Gi, members: [{name: a, term: 1}, {name: b, term: 2}]}}
cases:
  - change: {spec: {engine: b}}
    refused: ['spec.engine: Invalid value: engine is immutable']
  - change: {spec: {low: 3}}
    refused: ['spec.low: Invalid value: low is above high']
  - change: {spec: {low: null}}
    refused: ['spec: Invalid value: no such key: low evaluating rule: self.low <= self.high']
  - change: {spec: {high: 3}}
    refused: ['spec.high: Invalid value: spec.high in body should be a multiple of 2']
  - change: {spec: {owner: a}}
    refused: ['<nil>: Invalid value: failed rule: !has(self.spec.owner) || self.spec.owner != self.metadata.name']
  - change: {spec: {size: 1000Mi}}
    refused: ['spec.size: Forbidden: cannot shrink']
  - change: {spec: {size: 2Gi, epoch: 1}}
    refused: []
  - change: {spec: {epoch: 2}}
    refused: ['spec.epoch: Invalid value: failed rule: oldSelf.hasValue() || self == 1']
  - change: {spec: {labels: {a: B}}}
    refused: ['spec.labels[a]: Invalid value: failed rule: self.lowerAscii() == self']
  - change: {spec: {members: [{name: b, term: 2}, {name: a, term: 1}]}}
    refused: []
  - change: {spec: {members: [{name: b, term: 1}]}}
    refused: ['spec.members[0]: Invalid value: a term only grows']
  - change: {spec: {members: []}}
    refused: ['spec.members: Invalid value: spec.members in body should have at least 1 items']
  - change: {spec: {members: [{name: a, term: 1}, {name: a, term: 1}]}}
    refused: ['spec.members[1]: Duplicate value']
  - change: {spec: {owner: é}}
    refused: ["spec.owner: Invalid value: spec.owner in body should match '^\\w+$'"]
  - change: {spec: {owner: ""}}
    refused: ['spec.owner: Invalid value: spec.owner in body should be at least 1 chars long']
  - change: {spec: {owner: far_too_long, engine: b}}
    refused:
      - '<nil>: Invalid value: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation'
      - 'spec.owner: Too long: may not be more than 8 bytes'
  - change: {spec: {share: 0}}
    refused: ['spec.share: Invalid value: spec.share in body should be greater than 0']
  - change: {spec: {share: 1.1}}
    refused: ['spec.share: Invalid value: spec.share in body should be less than or equal to 1']
  - change: {spec: {since: "2030-01-01T00:00:00.5+01:00", address: 127.0.0.1, id: 01234567-89ab-cdef-0123-456789abcdef, every: 1h30m}}
    refused: []
  - change: {spec: {since: "2030-02-30T00:00:00Z", address: 127.0.0.256, id: "0123", every: often}}
    refused:
      - '<nil>: Invalid value: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation'
      - 'spec.address: Invalid value: spec.address in body must be of type ipv4: "127.0.0.256"'
      - 'spec.every: Invalid value: spec.every in body must be of type duration: "often"'
      - 'spec.id: Invalid value: spec.id in body must be of type uuid: "0123"'
      - 'spec.since: Invalid value: spec.since in body must be of type date-time: "2030-02-30T00:00:00Z"'
  - change: {spec: {source: {url: a, path: b}}}
    refused: ['<nil>: Invalid value: "spec.source" must validate one and only one schema (oneOf). Found 2 valid alternatives']
  - change: {spec: {source: {}}}
    refused:
      - '<nil>: Invalid value: "spec.source" must validate one and only one schema (oneOf). Found none valid'
      - '<nil>: Invalid value: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation'
      - 'spec.source.url: Required value'
  - change: {spec: {low: "1"}}
    refused:
      - '<nil>: Invalid value: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation'
      - 'spec.low: Invalid value: spec.low in body must be of type integer: "string"'
  - change: {spec: {labels: {a: a, b: b, c: c}}}
    refused:
      - '<nil>: Invalid value: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation'
      - 'spec.labels: Too many: must have at most 2 items'
