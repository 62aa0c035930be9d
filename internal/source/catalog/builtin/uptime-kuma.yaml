x-tutti:
  app:
    title: Uptime Kuma
    description: Watches sites and services, and tells you when one is down.
    inputs:
      type: object
      properties:
        TIMEZONE: {type: string, title: Time zone, default: UTC}
        VERSION: {type: string, title: Version, description: The image's tag., default: "2", pattern: '^\w[\w.-]*$$'}

services:
  uptime-kuma:
    image: louislam/uptime-kuma:${VERSION}
    restart: unless-stopped
    environment:
      TZ: ${TIMEZONE}
    volumes: [data:/app/data]
    x-tutti:
      endpoints: {http: {port: 3001}}
      ready: {http: /}

volumes:
  data:
