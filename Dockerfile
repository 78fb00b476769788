FROM python:3.12-slim-trixie

# pg_dump for `valdb db backup`, of the same major version as the server in docker-compose.yml.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client-17 \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/valdb
RUN pip install --no-cache-dir /tmp/valdb && rm -rf /tmp/valdb

RUN useradd --create-home valdb
USER valdb
WORKDIR /home/valdb
ENV NUMBA_CACHE_DIR=/home/valdb/.cache/numba
CMD ["valdb", "worker"]
