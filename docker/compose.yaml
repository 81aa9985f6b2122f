# Airflow, its database, a Spark cluster and an object store. docs/operations.md says how to run it.
name: worldtrace

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-env.sh first}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-env.sh first}

x-s3: &s3
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worldtrace: &worldtrace
  <<: *service
  build:
    context: ..
    dockerfile: docker/Dockerfile
  user: "1000:1000"
  environment: *s3

services:
  postgres:
    <<: *service
    image: postgres:17.6-bookworm
    user: postgres
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env.sh first}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 24

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    user: "1000:1000"
    entrypoint: [weed]
    # Only the S3 port asks for keys, so the other parts listen inside the container alone.
    command: [server, -s3, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0,
              -master.telemetry=false, -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment: *s3-keys
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]

  bucket:
    <<: *worldtrace
    restart: on-failure
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "worldtrace" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="worldtrace")
    depends_on: [s3]

  spark-master:
    <<: *worldtrace
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    ports: ["127.0.0.1:8081:8080"]

  spark-worker:
    <<: *worldtrace
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --cores, "${WORKER_CORES:-2}", "spark://spark-master:7077"]
    deploy:
      replicas: 2
    depends_on: [spark-master]

  airflow:
    <<: *worldtrace
    environment:
      <<: *s3
      AIRFLOW__API__HOST: 0.0.0.0 # inside the container; the port is published on loopback
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD}@postgres/airflow
      WORLDTRACE_SPARK_MASTER: spark://spark-master:7077
      WORLDTRACE_LANDING: s3a://worldtrace/landing
      WORLDTRACE_EXTRACTS: s3a://worldtrace/extracts
      WORLDTRACE_LAKE: s3a://worldtrace/lake
      WORLDTRACE_SHARDS: s3a://worldtrace/shards
      # These come from .env, if it has them.
      WORLDTRACE_CRAWL:
      WORLDTRACE_CRAWL_SELECT:
      WORLDTRACE_FETCH_ROADS:
      WORLDTRACE_INGEST:
      WORLDTRACE_EXPORT:
      WORLDTRACE_PRETRAIN:
      WORLDTRACE_PRETRAIN_AFTER:
      OSM_TOKEN:
    volumes: ["airflow:/data"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
      spark-worker: {condition: service_started}

volumes:
  airflow:
  postgres:
  s3:
