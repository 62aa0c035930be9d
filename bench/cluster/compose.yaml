# Five services with a port, a check and a variable each. None waits for another, since Helm has no order.
x-web: &web
  image: nginx
  environment: {VERSION: "${VERSION:-1}"}
  stop_grace_period: 0s
  x-tutti:
    endpoints: {http: {port: 80}}
    ready: {http: /}

services:
  front: *web
  api: *web
  search: *web
  admin: *web
  cache:
    image: redis
    environment: {VERSION: "${VERSION:-1}"}
    stop_grace_period: 0s
    expose: [6379]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 5s}
