# The service and its three stores on one machine, with the sample table of posts.sql:
#
#   export LIKES_TOKEN=$(openssl rand -hex 32)
#   docker compose --file deploy/compose.yaml up --wait
#
# Only like-api is published, and only on loopback, so the stores' passwords guard little.

name: likes

x-environment: &environment
  LIKES_CONFIG: /etc/likes/likes.toml
  LIKES_AMQP_URL: amqp://likes:likes@rabbitmq:5672/%2f
  LIKES_DATABASE_URL: postgres://likes:likes@postgres:5432/likes

x-service: &service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes:
    - ./likes.toml:/etc/likes/likes.toml:ro
  # The services wait for their stores by themselves. This makes them stop before the stores do.
  depends_on: [redis, rabbitmq, postgres]
  restart: unless-stopped
  stop_grace_period: 25s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  like-api:
    <<: *service
    command: [like-api]
    environment:
      <<: *environment
      LIKES_REDIS_URL: redis://:likes@redis:6379
      LIKES_KEYS__DEV__TOKEN: ${LIKES_TOKEN:?make a key with `openssl rand -hex 32`}
      # No load balancer has to be waited for.
      LIKES_DRAIN: 0s
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, likectl, status]
      interval: 5s
      start_period: 2m

  counter-consumer:
    <<: *service
    command: [counter-consumer]
    environment: *environment

  # It needs no persistence.
  redis:
    image: redis:8
    command: [redis-server, --requirepass, likes, --maxmemory, 256mb, --save, ""]
    restart: unless-stopped

  rabbitmq:
    image: rabbitmq:4
    # Its data is kept under its host name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: likes
      RABBITMQ_DEFAULT_PASS: likes
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    restart: unless-stopped

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: likes
      POSTGRES_PASSWORD: likes
      POSTGRES_DB: likes
    volumes:
      - postgres:/var/lib/postgresql
      - ./posts.sql:/docker-entrypoint-initdb.d/posts.sql:ro
    restart: unless-stopped

volumes:
  rabbitmq:
  postgres:
