#!/usr/bin/env bash
# Runs Airflow with WorldTrace's DAGs, pools and connection until it is interrupted. `make airflow` and the image call it.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
airflow=$root/.venv-airflow/bin/airflow
export PATH=$root/.venv/bin:$PATH # the tasks' spark-submit, worldtrace and python

mkdir -p "${WORLDTRACE_HOME:=$HOME/worldtrace-data}"
WORLDTRACE_HOME=$(cd "$WORLDTRACE_HOME" && pwd)
export WORLDTRACE_HOME AIRFLOW_HOME=$WORLDTRACE_HOME/airflow
for name in LANDING EXTRACTS LAKE SHARDS MODELS SETTINGS; do # tasks do not run in this folder
    variable=WORLDTRACE_$name
    case ${!variable:-} in "" | /* | *://*) ;; *) export "$variable=$PWD/${!variable}" ;; esac
done
landing=${WORLDTRACE_LANDING:-$WORLDTRACE_HOME/landing}
extracts=${WORLDTRACE_EXTRACTS:-$WORLDTRACE_HOME/extracts}
for folder in "$landing" "$extracts"; do [[ $folder == *://* ]] || mkdir -p "$folder"; done
install -d -m 700 "$AIRFLOW_HOME" # it holds the keys and the password

master=${WORLDTRACE_SPARK_MASTER:-local[*]}
JAVA_HOME=$(python -c 'from worldtrace.jobs.jars import java_home; print(java_home())')
export JAVA_HOME SPARK_DRIVER_MEMORY=${SPARK_DRIVER_MEMORY:-3g}
[[ $master != local* ]] || export SPARK_LOCAL_IP=127.0.0.1

port=${WORLDTRACE_AIRFLOW_PORT:-8080}
export AIRFLOW__API__HOST=${AIRFLOW__API__HOST:-127.0.0.1} AIRFLOW__API__PORT=$port
export AIRFLOW__CORE__EXECUTION_API_SERVER_URL=http://127.0.0.1:$port/execution/
export AIRFLOW__CORE__DAGS_FOLDER=$root/airflow_dags AIRFLOW__CORE__LOAD_EXAMPLES=false
export AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=${AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION:-false}
export AIRFLOW__CORE__PARALLELISM=${AIRFLOW__CORE__PARALLELISM:-4}
export AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL=${AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL:-300}
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE=$AIRFLOW_HOME/passwords.json

python - "$port" "$master" <<'PYTHON'
import json, os, pathlib, secrets, socket, sys

port, master = sys.argv[1:]
try:
    socket.create_server(("127.0.0.1", int(port))).close()
except OSError:
    sys.exit(f"error: port {port} is taken: set WORLDTRACE_AIRFLOW_PORT")
home = pathlib.Path(os.environ["AIRFLOW_HOME"])
(home / "connections.json").write_text(json.dumps({"worldtrace_spark": {"conn_type": "spark", "host": master}}))
if not (home / "passwords.json").exists():
    (home / "passwords.json").write_text(json.dumps({"admin": secrets.token_urlsafe(16)}) + "\n")
PYTHON

log=$AIRFLOW_HOME/services.log
echo "Setting up Airflow; its log is $log"
{
    "$airflow" db migrate &&
        "$airflow" pools import "$root/airflow_dags/pools.json" &&
        "$airflow" connections import --overwrite "$AIRFLOW_HOME/connections.json" &&
        "$airflow" dags reserialize # so that no DAG misses the first update of an asset
} >"$log" 2>&1 || { tail -n 20 "$log" >&2; exit 1; }

stop() { # with descendants, or the scheduler would wait hours for a running job; a retry finishes that job
    local process children
    for process in "$@"; do
        children=$(pgrep -P "$process" || true)
        kill "$process" 2>/dev/null || true
        stop $children
    done
}
trap 'stop $(jobs -p); wait' EXIT
trap 'exit 0' INT TERM
"$airflow" api-server >>"$log" 2>&1 &
"$airflow" dag-processor >>"$log" 2>&1 &
until (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do # a task that starts before the API would fail
    [[ $(jobs -pr | wc -l) -eq 2 ]] || { tail -n 20 "$log" >&2; exit 1; }
    sleep 1
done
"$airflow" scheduler --skip-serve-logs >>"$log" 2>&1 & # its log server would listen on every address

cat <<MESSAGE
Airflow is at http://127.0.0.1:$port. Log in as admin, with the password in $AIRFLOW_HOME/passwords.json
Drop GPS files into $landing
and road extracts into $extracts. Ctrl-C stops it.
MESSAGE
while [[ $(jobs -pr | wc -l) -eq 3 ]]; do sleep 2; done
echo "error: a part of Airflow has stopped; see $log" >&2
exit 1
