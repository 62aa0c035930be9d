# A typical web stack, four levels deep: db, then migrate, then api, then front. Every check runs each 5 s.
services:
  db:
    image: postgres:17
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: shop
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -U, postgres]
      interval: 5s

  cache:
    image: redis
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  migrate:
    image: postgres:17
    command: [psql, "postgres://postgres:shop@db/shop", -c, "create table if not exists orders (id int)"]
    depends_on:
      db: {condition: service_healthy}

  api:
    image: nginx
    depends_on:
      cache: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1/"]
      interval: 5s

  front:
    image: nginx
    ports:
      - 127.0.0.1:18080:80
    depends_on:
      api: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -qO-, "http://api/"]
      interval: 5s

volumes:
  data:
