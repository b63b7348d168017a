# Brothwatch on PostgreSQL, watching simulated instruments. See docs/deployment.md.

x-image: &image
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local # rotates, which Docker's default does not

x-simulator: &simulator
  <<: *image
  healthcheck: { disable: true }

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: brothwatch
      POSTGRES_DB: brothwatch
      POSTGRES_PASSWORD: &password "${BROTHWATCH_DATABASE_PASSWORD:?choose one, and put it in .env}"
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while the image sets a database up, it answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, brothwatch]
      interval: 5s
      start_period: 60s
    logging: *logging

  brothwatch:
    <<: *image
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      BROTHWATCH_ADMIN_TOKEN: &token "${BROTHWATCH_ADMIN_TOKEN:?choose one, and put it in .env}"
      BROTHWATCH_DATABASE: postgresql://brothwatch@database:5432/brothwatch
      PGPASSWORD: *password # in the URL, odd characters would need escaping
    ports: ["127.0.0.1:${BROTHWATCH_PORT:-8000}:8000"]
    volumes:
      - data:/data
      - ./deploy/compose/plant.toml:/data/plant.toml:ro
    depends_on:
      database: { condition: service_healthy }

  # For real instruments, remove the services from here down.

  raman:
    <<: *simulator
    command: >-
      simulate cho --host 0.0.0.0 --port 4841 --wait --interval 5 --seed ${BROTHWATCH_SEED:-100}
      --fault missed_feed --onset 84

  tags:
    <<: *simulator
    command: >-
      simulate tags --host 0.0.0.0 --port 4844 --wait --interval 5 --seed ${BROTHWATCH_SEED:-100}

  fluorometer:
    <<: *simulator
    command: simulate fluorometer --host 0.0.0.0 --port 4842 --step 0.04 --seed ${BROTHWATCH_SEED:-100}

  models:
    <<: *simulator
    entrypoint: [python, /opt/first_models.py]
    command: ["http://brothwatch:8000"]
    environment:
      BROTHWATCH_TOKEN: *token
    volumes: ["./deploy/compose/first_models.py:/opt/first_models.py:ro"]
    depends_on:
      brothwatch: { condition: service_healthy }

volumes:
  database:
  data:
