# This image has not been built or run by the project. Build it from the repository's root.
FROM python:3.14-slim
# OpenCV, which insightface requires in its desktop build, links to these.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=target=/source pip install --no-cache-dir "/source[postgres,mysql]"
RUN useradd --system --create-home --home-dir /data refresher
USER refresher
ENV REFRESHER_HOME=/data REFRESHER_CACHE=/data/cache
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["refresher"]
CMD ["daemon", "--listen", "0.0.0.0:8080"]
