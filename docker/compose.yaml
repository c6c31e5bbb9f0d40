# docs/deployment.md describes the three variables that this file needs.
name: loadtree

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]

x-application: &application
  <<: *image
  stop_grace_period: 30s
  environment:
    LOADTREE_URL: ${LOADTREE_URL:?the https address of your TLS proxy}
    DATABASE_URL: postgres://loadtree:${POSTGRES_PASSWORD:?a random password}@postgres/loadtree
    REDIS_URL: redis://:${REDIS_PASSWORD:?a random password}@redis/0
    LOADTREE_OIDC_ISSUER: ${LOADTREE_OIDC_ISSUER:-}
    LOADTREE_OIDC_CLIENT_ID: ${LOADTREE_OIDC_CLIENT_ID:-}
    LOADTREE_OIDC_CLIENT_SECRET: ${LOADTREE_OIDC_CLIENT_SECRET:-}
    LOADTREE_OIDC_GROUPS_CLAIM: ${LOADTREE_OIDC_GROUPS_CLAIM:-}
    LOADTREE_OIDC_SCOPES: ${LOADTREE_OIDC_SCOPES:-}
    LOADTREE_OIDC_ADMIN_GROUP: ${LOADTREE_OIDC_ADMIN_GROUP:-}

x-checks: &checks
  interval: 30s
  timeout: 20s
  start_period: 60s
  start_interval: 3s

services:
  web:
    <<: *application
    command: [loadtree, serve, --no-worker, --host, 0.0.0.0, --port, "8000"]
    # Only the TLS proxy on this machine may reach it.
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *application
    command: [loadtree, worker]
    # Fits use every core, and pages must stay quick beside them. The default is 1024.
    cpu_shares: 256
    networks: [default, spark]
    # The web server migrates the database.
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, loadtree, worker, --check]

  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: loadtree
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?a random password}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, loadtree]

  redis:
    image: redis:7-bookworm
    restart: unless-stopped
    # Nothing is saved: a lost message is sent again from the database.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?a random password}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?a random password}
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  # Spark runs code for whoever reaches it, so it has a network of its own and no published port.
  spark-master:
    <<: *image
    profiles: [spark]
    networks: [spark]
    volumes: []
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    environment:
      SPARK_DAEMON_JAVA_OPTS: -Dspark.master.rest.enabled=false
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import socket; socket.create_connection(('spark-master', 7077))"]

  spark-worker:
    <<: *image
    profiles: [spark]
    networks: [spark]
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --port, "7078", --work-dir, work, "spark://spark-master:7077"]
    environment:
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    deploy:
      replicas: 2
    depends_on:
      spark-master: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import socket; socket.create_connection((socket.gethostname(), 7078))"]

networks:
  spark:

volumes:
  data:
  database:
