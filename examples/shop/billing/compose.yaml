# Another team's stack. The shop starts it on demand.
name: ${SHOP:-shop}-billing
services:
  ledger:
    provider: {type: postgres, options: {shared: true}}
  api:
    command: [go, run, .]
    stop_signal: SIGINT
    depends_on: [ledger] # brings LEDGER_URL
    x-tutti:
      process: true
      endpoints: {http: {port_env: PORT}}
      ready: {tcp: true}
