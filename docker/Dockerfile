# One image for the web server, the worker and Spark, whose executors need the same LoadTree.
# The base may be any Debian 12 with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
WORKDIR /source
RUN python3 -m venv /opt/loadtree
COPY requirements.txt ./
RUN /opt/loadtree/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md ./
COPY engine engine
COPY webapp webapp
RUN /opt/loadtree/bin/pip install --no-cache-dir --no-deps . \
    && ln -s /opt/loadtree/lib/python3.*/site-packages/pyspark /opt/loadtree/spark

FROM $BASE
# Java runs Spark, whose scripts call ps. The fonts let PDF reports show Chinese, Japanese and
# Korean names. Debian drops old versions from its archive, so these cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home loadtree \
    && install -d -o loadtree -g loadtree -m 700 /data
COPY --from=build /opt/loadtree /opt/loadtree
COPY manage.py /opt/loadtree/bin/manage.py
ENV PATH=/opt/loadtree/bin:/opt/loadtree/spark/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    LOADTREE_HOME=/data \
    NUMBA_CACHE_DIR=/home/loadtree/numba \
    SPARK_HOME=/opt/loadtree/spark \
    SPARK_SCALA_VERSION=2.13
USER 10001
WORKDIR /home/loadtree
# Otherwise every new container, and so every Spark executor, would compile the kernels again.
RUN python -c "import threading, webapp.warm_up as w; w.warm_up(threading.Event())"
VOLUME /data
EXPOSE 8000
CMD ["loadtree", "serve", "--host", "0.0.0.0"]
