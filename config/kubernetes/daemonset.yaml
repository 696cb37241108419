# One perfd on each node. Build the image from the Containerfile, and put its name below.
# For one token on every node:
#   kubectl -n perfd create secret generic perfd-token --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: Namespace
metadata:
  name: perfd
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: perfd
  namespace: perfd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: perfd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perfd
    spec:
      hostPID: true
      # Also gives perfd the node's host name.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: perfd
          image: perfd:0.1.0
          # Port 9100 is node_exporter's. Callers from other hosts need the token.
          args: ["--listen", ":9101"]
          env:
            - name: CREDENTIALS_DIRECTORY
              value: /run/credentials
          ports:
            - name: http
              containerPort: 9101
          securityContext:
            # A pod has no other way into the node's cgroup namespace.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 30
            timeoutSeconds: 5
          volumeMounts:
            - name: history
              mountPath: /var/lib/perfd
            - name: socket
              mountPath: /run/perfd
            - name: tracing
              mountPath: /sys/kernel/tracing
              readOnly: true
            - name: token
              mountPath: /run/credentials
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: history
          hostPath:
            path: /var/lib/perfd
            type: DirectoryOrCreate
        - name: socket
          hostPath:
            path: /run/perfd
            type: DirectoryOrCreate
        - name: tracing
          hostPath:
            path: /sys/kernel/tracing
        - name: token
          secret:
            secretName: perfd-token
            optional: true
            defaultMode: 0400
        - name: tmp
          emptyDir: {}
