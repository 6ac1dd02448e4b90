# shellcheck shell=bash
# Sourced after lib.sh by the suites that need Temporal.

# install_temporal: puts `temporal` on the PATH, and sets TEMPORAL to the command that serves, less the port.
install_temporal() {
    conda_env temporal temporalio-cli=1.7
    TEMPORAL=(temporal server start-dev --ip 127.0.0.1 --headless --log-level error --db-filename "$WORK/temporal.db")
}

# start_temporal: serves until the suite ends, and exports TEMPORAL_ADDRESS.
start_temporal() {
    local port
    install_temporal
    port=$(free_port)
    export TEMPORAL_ADDRESS=127.0.0.1:$port
    start temporal "${TEMPORAL[@]}" --port "$port"
    wait_for temporal operator namespace describe --namespace default
}
