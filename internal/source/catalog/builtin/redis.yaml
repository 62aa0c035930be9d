x-tutti:
  app:
    title: Redis
    description: A Redis server with a password, as a store or a cache.
    inputs:
      type: object
      properties:
        PASSWORD: {type: string, title: Password, generate: password, pattern: '^[^\s"''\\]+$$'}
        PERSIST: {type: string, title: Log each write to disk, enum: ["yes", "no"], default: "yes"}
        VERSION: {type: string, title: Version, description: The image's tag. With latest the data keeps the major version that made it., default: latest, pattern: '^\w[\w.-]*$$'}

services:
  redis:
    image: redis:${VERSION}
    restart: unless-stopped
    command: [redis-server, /etc/redis.conf]
    environment:
      REDISCLI_AUTH: ${PASSWORD}
    configs:
      - {source: settings, target: /etc/redis.conf}
    volumes: [data:/data]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 10s
    x-tutti:
      endpoints: {redis: {port: 6379}}

configs:
  settings:
    content: |
      dir /data
      appendonly ${PERSIST}
      requirepass "${PASSWORD}"

volumes:
  data:
