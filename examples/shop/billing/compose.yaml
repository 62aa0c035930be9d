# Another team's stack. The shop starts it on demand.
name: ${SHOP:-shop}-billing
services:
  ledger:
    provider: {type: postgres, options: {shared: true}}
  api:
    build: {context: ../bin/billing, dockerfile: ../../Dockerfile}
    stop_signal: SIGINT
    depends_on: [ledger] # brings LEDGER_URL
    x-tutti:
      process: {command: [go, run, .]}
      endpoints: {http: {port_env: PORT}}
      ready: {tcp: true}
x-tutti:
  targets:
    kubernetes:
      type: kubernetes
      registry: ${REGISTRY:-}
