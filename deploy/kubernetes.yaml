# An agent under execgate, within the `restricted` Pod Security Standard. The agent's image needs
# no change. Set the two images and the agent's command.
#
# It is a Job because a Deployment would start the agent again after execgate has ended its task.
apiVersion: v1
kind: ConfigMap
metadata:
  name: execgate-policy
data:
  policy.toml: |
    version = 1

    [shell]
    packs = ["core", "privilege", "cloud"]
---
# The workspace and what undo keeps outlive the pod. On one mount, a deleted file is kept as a link.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agent-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
spec:
  podFailurePolicy:
    rules:
      # Ended for retrying, could not enforce, blocked: each needs an operator.
      - action: FailJob
        onExitCodes: { containerName: agent, operator: In, values: [123, 125, 126] }
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
  template:
    metadata:
      labels:
        app: agent
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or each start would open the store to the group, and change the modes of kept files.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: execgate
          image: registry.example/execgate:0.2.0 # built from deploy/Dockerfile
          command: [sh, -ec, "cp /usr/local/bin/execgate* /opt/execgate/; mkdir -p /data/workspace"]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: program, mountPath: /opt/execgate }
            - { name: data, mountPath: /data }
      containers:
        - name: agent
          image: registry.example/my-agent:1
          command: [/opt/execgate/execgate, run, --policy, /etc/agent-policy/policy.toml, --audit, /dev/stderr, --]
          args: [my-agent]
          workingDir: /data/workspace
          env:
            - { name: HOME, value: /home/agent }
            - { name: EXECGATE_STATE_DIR, value: /data/execgate }
          securityContext: *restricted
          volumeMounts:
            - { name: program, mountPath: /opt/execgate, readOnly: true }
            - { name: policy, mountPath: /etc/agent-policy, readOnly: true }
            - { name: home, mountPath: /home/agent }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: policy, configMap: { name: execgate-policy } }
        - { name: program, emptyDir: {} }
        - { name: home, emptyDir: {} }
        - { name: data, persistentVolumeClaim: { claimName: agent-data } }
        - { name: tmp, emptyDir: {} }
