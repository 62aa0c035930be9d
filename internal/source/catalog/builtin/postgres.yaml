x-tutti:
  app:
    title: PostgreSQL
    description: A PostgreSQL database server, with one database and its owner.
    inputs:
      type: object
      properties:
        DATABASE: {type: string, title: Database, description: A new name adds a database and keeps the old one., default: app, pattern: '^[a-z_][a-z0-9_]*$$'}
        USER: {type: string, title: User, description: It cannot be changed once there is data., default: app, pattern: '^[a-z_][a-z0-9_]*$$'}
        PASSWORD: {type: string, title: Password, generate: password}
        VERSION: {type: string, title: Version, description: The image's tag. With latest the data keeps the major version that made it., default: latest, pattern: '^\w[\w.-]*$$'}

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
