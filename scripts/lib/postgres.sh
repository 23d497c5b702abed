# shellcheck shell=bash
# A PostgreSQL server on loopback that trusts local clients, but for the roles with which tests sign in.

# PostgreSQL refuses to run as root. Unlike su, both prefixes become the program, which keeps the recorded id right.
if is_root; then
  AS_POSTGRES=(setpriv --reuid=postgres --regid=postgres --init-groups)
else
  AS_POSTGRES=(env)
fi

postgres_create() {
  local folder=$TERRACE_SERVERS/postgres
  mkdir -m 755 "$folder"
  mkdir -m 700 "$folder/data"
  if is_root; then chown postgres: "$folder/data"; fi
  free_port >"$folder/port"
  (cd "$folder" && "${AS_POSTGRES[@]}" "$(postgres_programs)/initdb" -D data -A trust -U postgres -E UTF8 \
    --no-locale --no-sync) >"$folder/log" 2>&1 || fail_with_log postgres "could not create its data folder"
  # TLS is ready but off: most clients would take it up unasked, and benchmarks would measure it.
  install -m 600 "$TERRACE_SERVERS"/tls/{server.key,server.pem,ca.pem} "$folder/data"
  printf '%s\n' "ssl_cert_file = 'server.pem'" "ssl_ca_file = 'ca.pem'" >>"$folder/data/postgresql.conf"
  cat >"$folder/data/pg_hba.conf" <<END
host     all       postgres  127.0.0.1/32  trust
host     sameuser  all       127.0.0.1/32  scram-sha-256
hostssl  all       terrace   127.0.0.1/32  cert
host     all       all       127.0.0.1/32  trust
END
  if is_root; then chown -R postgres: "$folder/data"; fi
}

postgres_launch() {
  detach postgres "${AS_POSTGRES[@]}" "$(postgres_programs)/postgres" -D "$TERRACE_SERVERS/postgres/data" \
    -h 127.0.0.1 -p "$(port_of postgres)" -c unix_socket_directories= -c max_connections=300 -c wal_level=logical
}

postgres_answers() {
  "$(postgres_programs)/pg_isready" -q -h 127.0.0.1 -p "$(port_of postgres)" -U postgres -d postgres
}

# An immediate shutdown: no checkpoint, so the next start recovers from the log, but no orphaned children either.
postgres_crash() { end_process postgres QUIT; }

# The kernel refuses every write to a file, as on a full disk, until the server is started again.
postgres_fill() {
  local server pid
  server=$(<"$TERRACE_SERVERS/postgres/pid")
  for pid in $(ps -o pid= --pid "$server" --ppid "$server"); do
    "${AS_POSTGRES[@]}" prlimit --pid "$pid" --fsize=0: || [[ ! -d /proc/$pid ]]
  done
}
