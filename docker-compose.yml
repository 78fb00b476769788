# valdb as a service; see docs/service.md.
# Set POSTGRES_PASSWORD, VALDB_READER_PASSWORD and VALDB_DASHBOARD_TOKEN first.
name: valdb

x-valdb: &valdb
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully

x-owner: &owner
  VALDB_DATABASE_URL: postgresql://valdb@database/valdb
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  VALDB_MIRROR: ${VALDB_MIRROR:-}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    command: postgres -c shared_buffers=1GB -c work_mem=64MB -c max_wal_size=4GB -c random_page_cost=1.1
    shm_size: 1gb
    environment:
      POSTGRES_USER: valdb
      POSTGRES_DB: valdb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - archive:/var/lib/postgresql/data
    ports:
      - 127.0.0.1:${VALDB_DATABASE_PORT:-5432}:5432
    healthcheck:
      # By TCP: while the image sets a new database up, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=valdb]
      interval: 5s
      retries: 120

  migrate:
    <<: *valdb
    restart: "no"
    command: [sh, -c, valdb db upgrade && valdb db reader]
    environment:
      <<: *owner
      VALDB_READER_PASSWORD: ${VALDB_READER_PASSWORD:?choose a password for the read-only role}
    depends_on:
      database:
        condition: service_healthy

  worker:
    <<: *valdb
    command: [valdb, worker]
    environment: *owner
    stop_grace_period: 2m

  # Only with `--profile sync`, since its first run downloads the whole PDB.
  sync:
    <<: *valdb
    profiles: [sync]
    command: [valdb, worker, --sync, --jobs, "1"]
    environment: *owner
    stop_grace_period: 2m

  dashboard:
    <<: *valdb
    command: [valdb, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      VALDB_DATABASE_URL: postgresql://valdb_reader@database/valdb
      PGPASSWORD: ${VALDB_READER_PASSWORD:?choose a password for the read-only role}
      VALDB_DASHBOARD_TOKEN: ${VALDB_DASHBOARD_TOKEN:?choose an access token for the dashboard}
    ports:
      - 127.0.0.1:${VALDB_DASHBOARD_PORT:-8000}:8000

volumes:
  archive:
