# First: ./make-secrets secrets redis://redis:6379/0. docs/operations.md has the rest.
name: onrecord

x-onrecord: &onrecord
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 45s
  depends_on:
    redis: { condition: service_healthy }

services:
  redis:
    image: redis:7.0.15
    command: [redis-server, /etc/redis/redis.conf, --bind, 0.0.0.0, --dir, /data, --aclfile, /etc/redis/users.acl]
    restart: unless-stopped
    volumes:
      - ./redis.conf:/etc/redis/redis.conf:ro
      - ./secrets/users.acl:/etc/redis/users.acl:ro
      - redis:/data
    networks: [inside]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q NOAUTH"]
      interval: 2s

  service:
    <<: *onrecord
    command: [serve, --host, 0.0.0.0, --url, "${ONRECORD_URL:-http://localhost:8417}", --url, "http://127.0.0.1:8417"]
    env_file: secrets/service.env
    ports: ["127.0.0.1:8417:8417"]
    volumes: [home:/var/lib/onrecord, /tmp]
    networks: [inside, default]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8417/readyz')"]
      interval: 10s

  # Each needs ONRECORD_KEY in secrets/worker.env. Then: docker compose up --detach --scale worker=3
  worker:
    <<: *onrecord
    command: [worker]
    env_file: secrets/worker.env
    networks: [inside]
    deploy: { replicas: 0 }

networks:
  inside: { internal: true }

volumes:
  redis:
  home:
