FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/activemem \
    && /opt/activemem/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[speech,postgresql,s3]'

FROM python:3.11-slim-bookworm
RUN useradd --create-home --uid 10001 activemem \
    && install -d -o activemem /data /trust /home/activemem/.cache
COPY --from=build /opt/activemem /opt/activemem
# The cache is a volume: BaseX, the networks and compiled code are fetched or made once, for all services.
ENV PATH=/opt/activemem/bin:$PATH NUMBA_CACHE_DIR=/home/activemem/.cache/numba
USER activemem
EXPOSE 7420
ENTRYPOINT ["activemem"]
