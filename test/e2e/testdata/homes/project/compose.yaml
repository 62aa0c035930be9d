# Every fixture was made from this file, so what is here must stay as it is.
name: fixture
services:
  queue: {provider: {type: queue}}
  seed:
    x-tutti: {process: {command: echo seeded, working_dir: /}, job: once}
  web:
    depends_on: [queue]
    environment: {VERSION: "${VERSION:-2}"}
    x-tutti:
      process: {command: "echo serving $$VERSION; exec sleep 600", working_dir: /}
      endpoints: {http: {port_env: PORT}}
      ready: {log: serving}
x-tutti:
  providers:
    queue: {command: [sh, -c, 'echo "tutti.result: {\"ticket\": \"$$$$\"}"']}
