# echo "ACTIVEMEM_TOKEN=$(openssl rand -hex 32)" > .env && docker compose up -d
name: activemem

x-service: &service
  image: activemem
  pull_policy: never
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &environment
    ACTIVEMEM_URL: https://server:7420
    ACTIVEMEM_TOKEN: ${ACTIVEMEM_TOKEN:?put a long random ACTIVEMEM_TOKEN into .env}
    ACTIVEMEM_CERTIFICATE: /trust/certificate.pem
    ACTIVEMEM_CONFIG: /etc/activemem.toml
  configs: [{ source: settings, target: /etc/activemem.toml }]

x-client: &client
  <<: *service
  depends_on:
    server: { condition: service_healthy }
  volumes: ["trust:/trust:ro", "cache:/home/activemem/.cache"]

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  server:
    <<: *service
    build: { context: ., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: [serve, --lan, --data, /data, --share-certificate, /trust/certificate.pem]
    ports: ["7420:7420"]
    volumes: ["data:/data", "trust:/trust", "cache:/home/activemem/.cache"]
    healthcheck: { <<: *health, test: [CMD, activemem, status] }

  anchoring:
    <<: *client
    command: [agent, anchoring, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, anchoring] }

  candidates:
    <<: *client
    command: [agent, candidates, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, candidates] }

  search:
    <<: *client
    command: [agent, search, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, search] }

  context:
    <<: *client
    command: [agent, context, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, context] }

  learning:
    <<: *client
    command: [agent, learning, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, learning] }

  mosaicing:
    <<: *client
    command: [agent, mosaicing, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, mosaicing] }

  pose:
    <<: *client
    command: [agent, pose, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, pose] }

  recognition:
    <<: *client
    command: [agent, recognition, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, recognition] }

  teaching:
    <<: *client
    command: [agent, teaching, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, teaching] }

  tracking:
    <<: *client
    command: [agent, tracking, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, tracking] }

  crowd:
    <<: *client
    command: [agent, crowd, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, crowd] }
    profiles: [crowd]

  forwarding:
    <<: *client
    command: [agent, forwarding, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, forwarding] }
    profiles: [forwarding]
    environment:
      <<: *environment
      ACTIVEMEM_FORWARD_URL: ${ACTIVEMEM_FORWARD_URL:-}
      ACTIVEMEM_FORWARD_PASSWORD: ${ACTIVEMEM_FORWARD_PASSWORD:-}
      ACTIVEMEM_FORWARD_TOKEN: ${ACTIVEMEM_FORWARD_TOKEN:-}

  fusion:
    <<: *client
    command: [agent, fusion, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, fusion] }
    profiles: [fusion]

  outside-in:
    <<: *client
    command: [agent, outside-in, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, outside-in] }
    profiles: [outside-in]

  speech:
    <<: *client
    command: [agent, speech, --wait]
    healthcheck: { <<: *health, test: [CMD, activemem, status, --agent, speech] }
    profiles: [speech]

  # docker compose run --rm --service-ports demo: the rendered desk, in a memory of its own.
  demo:
    image: activemem
    build: { context: ., dockerfile: deploy/Dockerfile }
    init: true
    command: [demo, --lan-port, "7421"]
    ports: ["127.0.0.1:7421:7421"] # Docker Desktop has no host network
    volumes: ["cache:/home/activemem/.cache"]
    profiles: [demo]

configs:
  settings: { file: "${ACTIVEMEM_CONFIG:-./deploy/activemem.toml}" }

volumes:
  data:
  trust:
  cache:
