# Every service key, for comparing tutti with Compose. Nothing here is ever started. Services of the profile
# `unusual` need a newer engine or a special machine, so their requests are compared, not their containers.
include:
  - path: included/compose.yaml
    env_file: included/values.env

x-small: &small {image: "${IMAGE:?}"}

services:
  process:
    <<: *small
    command: sh -c 'echo "$$HOME" ${FROM_SHELL}'
    entrypoint: [env, "${FROM_DOTENV}"]
    working_dir: /tmp
    user: "1000:1000"
    group_add: ["20", mail]
    environment: {PLAIN: 1, EMPTY: "", FROM_SHELL: null, UNSET_ANYWHERE: null, DEFAULTED: "${MISSING:-fallback}"}
    env_file: [files/service.env, {path: files/absent.env, required: false}, {path: files/raw.env, format: raw}]
    labels: {tier: front}
    label_file: files/labels
    hostname: box
    domainname: example.test
    container_name: ${COMPOSE_PROJECT_NAME}-named
    init: true
    tty: true
    stdin_open: true
    attach: false
    stop_signal: SIGINT
    stop_grace_period: 1m30s
    restart: on-failure:3
    pull_policy: missing
    logging: {driver: json-file, options: {max-size: 1m, max-file: "2"}}
    healthcheck: {test: "true", interval: 3s, timeout: 2s, retries: 4, start_period: 5s}
    depends_on:
      storage: {condition: service_started, restart: true}
      inherited: {condition: service_healthy}
      once: {condition: service_completed_successfully}
      optional: {condition: service_started, required: false}
    post_start: [{command: [touch, /tmp/up], user: root, privileged: true, working_dir: /, environment: {A: b}}]
    pre_stop: [{command: rm /tmp/up}]
    develop: {watch: [{path: files, action: sync, target: /files, ignore: ["*.tmp"]}]}

  confined:
    <<: *small
    cap_add: [NET_BIND_SERVICE]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true", "seccomp=files/seccomp.json"]
    read_only: true
    cgroup: private
    cgroup_parent: /every-field
    runtime: runc
    isolation: default
    userns_mode: host
    ipc: shareable
    sysctls: {net.core.somaxconn: 512}
    ulimits: {nproc: 300, nofile: {soft: 100, hard: 200}}
    devices: ["/dev/null:/dev/void:r", {source: /dev/zero, target: /dev/nought, permissions: rw}]
    device_cgroup_rules: ["c 1:3 mr"]
    shm_size: 32m
    oom_score_adj: 200
    oom_kill_disable: true
    mem_limit: 64m
    mem_reservation: 32m
    memswap_limit: 128m
    mem_swappiness: 10
    pids_limit: 50
    cpu_shares: 256
    cpu_period: 50000
    cpu_quota: 25000
    cpuset: "0"
    healthcheck: {disable: true}
    restart: unless-stopped

  deployed:
    <<: *small
    deploy:
      replicas: 2
      resources:
        limits: {cpus: "0.3", memory: 48m, pids: 20}
        reservations: {memory: 16m, devices: [{driver: nvidia, count: 1, capabilities: [gpu], options: {a: b}}]}
      restart_policy: {condition: on-failure, max_attempts: 2}
    gpus: all
    ports: ["80"]

  scaled:
    <<: *small
    scale: 2
    cpus: 0.7
    restart: always
    blkio_config:
      weight: 300
      weight_device: [{path: /dev/null, weight: 400}]
      device_read_bps: [{path: /dev/null, rate: 1mb}]
      device_write_bps: [{path: /dev/null, rate: 2mb}]
      device_read_iops: [{path: /dev/null, rate: 30}]
      device_write_iops: [{path: /dev/null, rate: 40}]

  networked:
    <<: *small
    networks:
      default:
      fixed:
        priority: 10
        aliases: [other, names]
        ipv4_address: 10.213.21.10
        ipv6_address: fd00:213:21::10
        link_local_ips: [169.254.8.8]
        driver_opts: {a: b}
      closed: {priority: 5}
    ports:
      - 18080:80
      - 127.0.0.1:18081-18082:81-82/udp
      - "[::1]:18083:83"
      - 18084-18086:84
      - {name: web, target: 85, published: "18087", host_ip: 127.0.0.1, protocol: tcp, app_protocol: http, mode: host}
    expose: [90, 91/udp, 92-93]
    dns: [192.0.2.1, 192.0.2.2]
    dns_opt: [use-vc]
    dns_search: example.test
    extra_hosts: ["one=192.0.2.3", "two:fd00::2", "gate:host-gateway"]
    links: [storage, "storage:alias"] # not to replicas: Compose waits only for the last, and may miss the others
    external_links: ["${COMPOSE_PROJECT_NAME}-outsider:outsider"]

  storage:
    <<: *small
    tmpfs: [/run, "/scratch:size=1m,mode=1777"]
    volumes:
      - data:/data
      - data:/data-again:ro
      - /anonymous
      - ./files:/files:ro,z
      - ./made-on-start:/made
      - {type: bind, source: ./files, target: /strict, bind: {create_host_path: false}}
      - {type: bind, source: ./files, target: /long, read_only: true, consistency: cached}
      - {type: bind, source: ./files, target: /private, bind: {propagation: rprivate, create_host_path: false}}
      - {type: volume, source: tuned, target: /tuned, volume: {nocopy: true, labels: {a: b}}}
      - {type: tmpfs, target: /memory, tmpfs: {size: 2m, mode: 0o770}}

  configured:
    <<: *small
    configs: [from-file, {source: from-content, target: /etc/content, uid: "5", gid: "6", mode: 0o440}, from-variable]
    secrets: [from-file, {source: from-file, target: /etc/elsewhere}, {source: from-variable, target: renamed}]

  sharing:
    <<: *small
    network_mode: service:confined
    ipc: service:confined
    pid: service:confined
    volumes_from: [inherited, "container:${COMPOSE_PROJECT_NAME}-outsider"]

  on-host: {<<: *small, network_mode: host, pid: host, uts: host, privileged: true, security_opt: [systempaths=unconfined]}
  offline: {<<: *small, network_mode: none, command: [], entrypoint: [sleep, "1"]}
  once: {<<: *small, restart: "no", pull_policy: daily}
  inherited: {extends: {file: files/base.yaml, service: base}, environment: {OWN: "yes"}}
  optional: {<<: *small, profiles: [extra]}

  unusual:
    profiles: [unusual]
    image: busybox
    platform: linux
    pull_policy: never
    use_api_socket: true
    annotations: {a: b}
    mac_address: 02:42:ac:11:00:09
    storage_opt: {size: 1G}
    credential_spec: {file: spec.json}
    cpu_count: 1
    cpu_percent: 50
    cpu_rt_period: 1000
    cpu_rt_runtime: 500
    healthcheck: {test: [CMD, "true"], start_period: 5s, start_interval: 1s}
    networks: {fixed: {priority: 1, gw_priority: 2, interface_name: eth7}, closed: {mac_address: "02:42:ac:11:00:0a"}}
    volumes:
      - {type: volume, source: data, target: /part, volume: {subpath: part}}
      - {type: image, source: busybox, target: /image, image: {subpath: bin}}
      - {type: bind, source: ./files, target: /flat, bind: {recursive: disabled}}
      - {type: bind, source: ./files, target: /deep, read_only: true, bind: {recursive: readonly, propagation: rprivate}}
    devices: [vendor.test/class=one]
    pre_start: [{command: ["true"], image: busybox}]
    build:
      context: files
      dockerfile_inline: FROM busybox
      args: {A: b, FROM_SHELL: null}
      additional_contexts: {more: ./included}
      ssh: [default]
      secrets: [from-file]
      labels: {a: b}
      tags: [every-field:2]
      cache_from: [every-field:1]
      cache_to: [type=inline]
      extra_hosts: ["one=192.0.2.3"]
      platforms: [linux]
      entitlements: [network.host]
      ulimits: {nofile: 100}
      network: none
      target: last
      shm_size: 8m
      no_cache: true
      pull: true
      privileged: true

networks:
  fixed:
    driver: bridge
    driver_opts: {com.docker.network.driver.mtu: 1400}
    enable_ipv6: true
    attachable: true
    labels: {a: b}
    ipam:
      driver: default
      options: {a: b}
      config:
        - {subnet: 10.213.21.0/24, ip_range: 10.213.21.128/25, gateway: 10.213.21.1, aux_addresses: {printer: 10.213.21.5}}
        - {subnet: "fd00:213:21::/64"}
  closed: {internal: true, name: "${COMPOSE_PROJECT_NAME}-closed"}
  unused:

volumes:
  data:
  tuned: {driver: local, driver_opts: {type: tmpfs, device: tmpfs}, labels: {a: b}, name: "${COMPOSE_PROJECT_NAME}-tuned"}
  unused:

configs:
  from-file: {file: files/labels}
  from-content: {content: "mode=${FROM_DOTENV}"}
  from-variable: {environment: FROM_SHELL}

secrets:
  from-file: {file: files/raw.env}
  from-variable: {environment: TOKEN}
