# echo "ACTIVEMEM_TOKEN=$(openssl rand -hex 32)" > .env && docker compose up -d
# ACTIVEMEM_STORAGE_PASSWORD, with the profile `standby`, keeps the memory in PostgreSQL and S3: see docs/standby.md.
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
    ACTIVEMEM_URL: https://server:7420${ACTIVEMEM_STORAGE_PASSWORD:+,https://standby:7422}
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

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: activemem
  AWS_SECRET_ACCESS_KEY: ${ACTIVEMEM_STORAGE_PASSWORD:-}

x-storage: &storage
  <<: [*environment, *s3-keys]
  PGPASSWORD: ${ACTIVEMEM_STORAGE_PASSWORD:-}
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_ALLOW_HTTP: "true"

services:
  server:
    <<: *service
    build: { context: ., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command:
      - serve
      - --lan
      - --data
      - /data
      - --share-certificate
      - /trust/certificate.pem
      - --address=${ACTIVEMEM_STORAGE_PASSWORD:+${ACTIVEMEM_HOST:-server}}
    environment:
      <<: *storage
      ACTIVEMEM_JOURNAL: ${ACTIVEMEM_STORAGE_PASSWORD:+postgresql://activemem@postgresql/activemem}
      ACTIVEMEM_BLOBS: ${ACTIVEMEM_STORAGE_PASSWORD:+s3://memory}
    depends_on:
      seaweedfs: { condition: service_healthy, required: false }
    ports: ["7420:7420"]
    volumes: ["data:/data", "trust:/trust", "cache:/home/activemem/.cache"]
    healthcheck: { <<: *health, test: [CMD, activemem, status] }

  standby:
    <<: *service
    command: [serve, --lan, --data, /data, --port, "7422", "--address=${ACTIVEMEM_HOST:-standby}"]
    environment:
      <<: *storage
      ACTIVEMEM_JOURNAL: postgresql://activemem@postgresql/activemem
      ACTIVEMEM_BLOBS: s3://memory
    depends_on:
      server: { condition: service_healthy }
    ports: ["7422:7422"]
    volumes: ["standby:/data", "cache:/home/activemem/.cache"]
    profiles: [standby]

  postgresql:
    image: postgres:18
    restart: unless-stopped
    stop_grace_period: 90s
    environment:
      POSTGRES_USER: activemem
      POSTGRES_PASSWORD: ${ACTIVEMEM_STORAGE_PASSWORD:-}
    volumes: ["postgresql:/var/lib/postgresql"]
    profiles: [standby]

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only S3 asks for a key, so the other parts stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.volumePreallocate=false
      - -master.telemetry=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-keys
    volumes: ["seaweedfs:/data"]
    healthcheck:
      <<: *health
      interval: 5s
      # It makes the bucket if that is missing. SeaweedFS syncs its writes only where it is told to.
      test: >-
        wget -q -O /dev/null http://127.0.0.1:8888/buckets/memory/ || {
        printf 'fs.configure -locationPrefix=/buckets/memory/ -fsync -apply\ns3.bucket.create -name memory\n'
        | weed shell -master=127.0.0.1:9333 -filer=127.0.0.1:8888; false; }
    profiles: [standby]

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
  standby:
  postgresql:
  seaweedfs:
