# One image for Airflow and for Spark's master and workers, so that all run the same code, Python and JARs.
FROM python:3.14.8-slim-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 libgomp1 make openjdk-25-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 worldtrace \
    && install -d -o worldtrace -g worldtrace /opt/worldtrace /data

USER worldtrace
WORKDIR /opt/worldtrace
COPY --chown=worldtrace:worldtrace . .

ENV PATH=/opt/worldtrace/.venv/bin:$PATH \
    SPARK_HOME=/opt/worldtrace/.venv/lib/python3.14/site-packages/pyspark \
    PYSPARK_PYTHON=/opt/worldtrace/.venv/bin/python \
    WORLDTRACE_HOME=/data

# The JARs go among Spark's own, so that no job has to send them to the executors.
RUN UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 make install .venv-airflow/installed EXTRAS=spark,model \
    && worldtrace jars --s3 --install

ENTRYPOINT ["tini", "--"]
CMD ["airflow_dags/start.sh"]
