FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/golem && /opt/golem/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home golem && install -d -o golem -g golem /data
COPY --from=build /opt/golem /opt/golem
ENV PATH=/opt/golem/bin:$PATH \
    GOLEM_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/home/golem/kernels
USER 10001
WORKDIR /home/golem
# Compiles the kernels once, so that a new container does not.
RUN golem demo --data-dir /tmp/warm-up && rm -r /tmp/warm-up
VOLUME /data
ENTRYPOINT ["golem"]
CMD ["worker"]
