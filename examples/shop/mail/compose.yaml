# A support stack, at a port that every project on the machine knows. `tutti -p shop-mail logs` shows the mail.
name: ${SHOP:-shop}-mail
services:
  catcher:
    build: {context: ../bin/mail, dockerfile: ../../Dockerfile}
    stop_signal: SIGINT
    x-tutti:
      process: {command: [go, run, .]}
      endpoints: {http: {port_env: PORT, publish: "${MAIL_PORT:-18452}"}}
      ready: {tcp: true}
x-tutti:
  targets:
    kubernetes:
      type: kubernetes
      registry: ${REGISTRY:-}
