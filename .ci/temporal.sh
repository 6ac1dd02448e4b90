# shellcheck shell=bash
# Sourced after lib.sh by the suites that need Temporal.

# install_temporal: puts `temporal` on the PATH.
install_temporal() {
    conda_env temporal temporalio-cli=1.7
}

# start_temporal: serves until the suite ends, and exports TEMPORAL_ADDRESS.
start_temporal() {
    local port
    install_temporal
    port=$(free_port)
    export TEMPORAL_ADDRESS=127.0.0.1:$port
    start temporal temporal server start-dev --ip 127.0.0.1 --port "$port" --headless --log-level error
    wait_for temporal operator namespace describe --namespace default
}
