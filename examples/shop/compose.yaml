# A small shop, in which no password or port is copied by hand. It needs Go and Docker.
#
#   tutti up -d                            starts billing and mail too; open the address of front
#   tutti traffic api --bodies             the orders, as they came through
#   tutti env api                          what the API is given
#   tutti intercept api -- go run ./api    run the API yourself; Ctrl-C gives it back
#   tutti down                             the other stacks leave with it; -v drops the data
#
# README.md takes it to a server and to Kubernetes.
name: ${SHOP:-shop}
services:
  # A database of its own, on a server that billing shares.
  db:
    provider: {type: postgres, options: {shared: true}}
  cache:
    provider: {type: redis}
  # A resource from a provider of the shop's own, declared at the end.
  receipts:
    provider: {type: folder, options: {purpose: receipts}}
    volumes: [./folder.sh:/folder.sh:ro, files:/data] # for the provider's image

  migrate:
    image: postgres
    command: [sh, -c, 'psql "$$DB_URL" -v ON_ERROR_STOP=1 -f /schema.sql']
    tmpfs: [/var/lib/postgresql, /var/lib/postgresql/data] # a client needs no volume
    configs: [{source: schema, target: /schema.sql}]
    depends_on: [db]
    x-tutti: {job: on-change}

  # A host process on a laptop, and an image on a server or a cluster.
  api:
    build: {context: ./bin/api, dockerfile: ../../Dockerfile}
    volumes: [files:/data]
    stop_signal: SIGINT # `go run` tidies up after this one
    depends_on:
      cache: {condition: service_started} # brings CACHE_HOST, CACHE_PORT and CACHE_PASSWORD
      migrate: {condition: service_completed_successfully}
    x-tutti:
      process: {command: [go, run, ./api]}
      endpoints: {http: {port_env: PORT}}
      ready: {http: /orders}
      environment:
        DATABASE_URL: "{{db.url}}"
        RECEIPTS: "{{receipts.path}}"
        BILLING_URL: "{{billing.url}}"
        MAIL_URL: "{{mail.url}}"

  # A container that calls a host process.
  front:
    image: nginx
    command:
      - sh
      - -c
      - |
        echo "server { listen 80; root /site; location /orders { proxy_pass $$API_URL; } }" >/etc/nginx/conf.d/default.conf
        exec nginx -g 'daemon off;'
    volumes: [./front:/site:ro]
    depends_on: [api] # nginx looks the name up as it starts
    x-tutti:
      endpoints: {http: {port: 80, publish: "${SHOP_PORT:-18450}"}}
      ready: {http: /}
      environment: {API_URL: "{{api.url}}"}

configs:
  schema: {file: ./schema.sql}

volumes:
  files:

x-tutti:
  uses:
    billing: {path: ./billing, service: api, wait: true}
    mail: {path: ./mail, service: catcher}
  providers:
    folder:
      process: {command: [sh, folder.sh]}
      image: busybox
      command: [sh, /folder.sh]
      timeout: 3m # on a cluster this includes the wait for a volume and a pod
      options: {required: [purpose], properties: {purpose: {type: string, pattern: "^[a-z]+$$"}}}
      result: {required: [path], properties: {path: {type: string}}}
  targets:
    kubernetes:
      type: kubernetes
      registry: ${REGISTRY:-}
    prod:
      type: ssh
      host: ${SHOP_SERVER:-}
      expose:
        front: {host: "${SHOP_HOST:-}"}
