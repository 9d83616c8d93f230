# This file has not been run by the project. Set DB_PASSWORD (letters and digits), and put your
# refresher.toml, with its [source], beside this file.
services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: refresher
      POSTGRES_PASSWORD: ${DB_PASSWORD:?set DB_PASSWORD}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-U", "refresher"]
      interval: 5s

  refresher:
    build:
      context: ../..
      dockerfile: docs/deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 2m
    depends_on:
      db:
        condition: service_healthy
    environment:
      REFRESHER_DB: postgresql://refresher:${DB_PASSWORD}@db/refresher
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
      - ./refresher.toml:/data/refresher.toml:ro

volumes:
  db:
  data:
