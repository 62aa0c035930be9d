# An override with what the lab's cluster can check but not run.
services:
  edge:
    build: .
    hostname: edge-host
    platform: linux/arm64
    runtime: sandboxed
    labels: {team: shop, rule: "Host(`a`)"}
    annotations: {example.com/note: any text}
    environment: {"logging:level": debug, EMPTY: ""}
    networks: [default, inner]
    links: ["front:site"]
    ports: ["8443:443", "53:53/udp", "53:53"]
    expose: [7000-7002]
    dns_search: [example.com]
    dns_opt: ["ndots:2", rotate]
    extra_hosts: ["old.example=192.0.2.1", "new.example=2001:db8::1"]
    sysctls: {net.ipv4.ip_unprivileged_port_start: 0}
    group_add: ["5"]
    cap_add: [CAP_NET_ADMIN]
    security_opt: ["apparmor=edge", "label=level:s0:c1", "seccomp=unconfined"]
    shm_size: 128m
    pre_stop: [{command: [a]}, {command: [b]}]
    healthcheck: {test: check, start_interval: 2s}
    deploy:
      replicas: 3
      update_config: {parallelism: 2, order: stop-first, monitor: 5s}
      resources:
        limits: {cpus: 1.5, memory: 1.5G}
        reservations: {cpus: 0.25, devices: [{capabilities: [gpu], count: 1}]}
    x-tutti:
      heal: true
      ready_timeout: 3s
      endpoints: {http: {port_env: PORT}}
      ready: {tcp: true}
  vault:
    container_name: safe
    image: busybox
    networks: [inner]
    volumes: [/anonymous, "theirs:/theirs:ro"]
    secrets: [existing]
  offline:
    image: busybox
    network_mode: none
    restart: on-failure
    scale: 2
    x-tutti: {job: always}
  agent:
    image: busybox
    network_mode: host
    pid: host
    ipc: host
    privileged: true
    expose: [9100]
networks:
  inner: {internal: true}
volumes:
  theirs: {external: true}
secrets:
  existing: {external: true}

x-tutti:
  targets:
    kubernetes:
      registry: registry.example.com/team
      pull_secrets: [login]
      storage: {size: 2Gi}
      volumes: {db-postgres: {size: 1.5Gi}}
      expose:
        edge.http: {host: "*.example.com", path: /api, class: edge, tls_secret: certificate}
        edge.443: {type: LoadBalancer}
        edge.53: {type: LoadBalancer, port: 5353}
      patches:
        Job: {spec: {ttlSecondsAfterFinished: 60}}
        Deployment/edge: {spec: {template: {spec: {containers: [{name: sidecar, image: busybox}]}}}}
