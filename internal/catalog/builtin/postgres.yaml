x-tutti:
  app:
    title: PostgreSQL
    description: A PostgreSQL database server, with one database and its owner.
    inputs:
      type: object
      properties:
        DATABASE: {type: string, title: Database, description: It is made on the first start only., default: app, pattern: '^[a-z_][a-z0-9_]*$$'}
        USER: {type: string, title: User, description: It is made on the first start only., default: app, pattern: '^[a-z_][a-z0-9_]*$$'}
        PASSWORD: {type: string, title: Password, description: It is set on the first start only., generate: password}
        VERSION: {type: string, title: Version, description: The image's tag. Data does not move between major versions., default: latest, pattern: '^\w[\w.-]*$$'}

services:
  postgres:
    image: postgres:${VERSION}
    restart: unless-stopped
    environment:
      POSTGRES_DB: ${DATABASE}
      POSTGRES_USER: ${USER}
      POSTGRES_PASSWORD: ${PASSWORD}
      PGDATA: /var/lib/postgresql/data/pgdata
    volumes: [data:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 10s
    x-tutti:
      endpoints: {postgres: {port: 5432}}

volumes:
  data:
