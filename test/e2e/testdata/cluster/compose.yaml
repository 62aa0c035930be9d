services:
  db:
    provider: {type: postgres}
    environment: {MODE: "${MODE:-calm}"}
  cache:
    provider: {type: redis}

  migrate:
    image: postgres
    command:
      - sh
      - -c
      - until psql "$$DATABASE" -c 'create table if not exists orders as select 42 as id'; do sleep 0.2; done
    x-tutti:
      job: on-change
      environment: {DATABASE: "{{db.url}}?application_name=migrate"}

  front:
    image: nginx
    volumes: [./site:/usr/share/nginx/html:ro]
    networks: {default: {aliases: [www]}}
    deploy: {replicas: 2, resources: {limits: {memory: 64M}}}
    x-tutti:
      process: {command: exit 1}
      endpoints: {http: {port: 80, port_env: PORT}}
      ready: {http: /}

  # It declares no port, so its name is its pod's address.
  worker:
    image: busybox
    command: [sh, -c, 'printf %s "$$0" >/scratch/argument; echo "$$1" >/scratch/key; exec httpd -f -p 7000 -h /scratch', '$$(GREETING) $$$$', '$$$$ ${API_KEY:-}']
    init: true
    user: "1000:2000"
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    tmpfs: ["/scratch:size=1m"]
    environment: {GREETING: "${GREETING:-hello}", LITERAL: "$$(GREETING)"}
    volumes: [work_files:/work, ./hello.sh:/bin/hello:ro]
    configs: [{source: settings, target: /etc/settings.ini}]
    secrets: [{source: api_token, uid: "1000", mode: 0400}]
    pre_start: [{command: [sh, -c, 'echo prepared >/work/prepared']}]
    post_start: [{command: [sh, -c, 'printf %s "$$0" >/scratch/hook', '$$(GREETING) $$$$']}]
    healthcheck: {test: [CMD, sh, -c, 'test "$$0" = "$$(cat /scratch/argument)"', '$$(GREETING) $$$$']}
    depends_on:
      cache: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}
    x-tutti:
      environment: {FRONT_URL: "{{front.url}}"}

volumes:
  work_files:
configs:
  settings: {content: "mode=${MODE:-calm}"}
secrets:
  api_token: {file: token.txt}

x-tutti:
  targets:
    kubernetes:
      storage: {class: "${CLASS:-standard}"}
      expose:
        front: {type: NodePort}
