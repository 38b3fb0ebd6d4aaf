apiVersion: {{group}}/v1
kind: {{kind}}
metadata:
  name: web
spec:
  image: nginx:1.27
  greeting: Hello
